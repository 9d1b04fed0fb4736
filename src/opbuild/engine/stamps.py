"""Telling from `stat` alone that files have not changed.

A file's stamp is the part of its `stat` that changes whenever its content does. The quick no-op,
the digests of large folders and `--watch` all compare stamps through this module.
"""

import os
import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import TypedDict

PathGroup = tuple[str, str]
"""A folder, and the names of some paths in it. The names are one string, to save space."""
_StampedGroup = tuple[str, str, int]
"""A `PathGroup`, followed by the hash of the `stat` stamps of its paths."""


class Stamps(TypedDict):
    """The `stat` stamps of many paths at one moment. They can be saved as JSON."""

    paths: _StampedGroup
    folders: list[_StampedGroup]
    """Each folder that was walked, with its entries."""


_SEPARATOR = "\0"
_MOST_PROCESSES = 4
_SECOND_NS = 1_000_000_000
# The clock for file timestamps advances only every few milliseconds.
_MARGIN_NS = _SECOND_NS // 10

stamp = attrgetter("st_ino", "st_size", "st_mtime_ns", "st_ctime_ns")
"""Return the stamp of a `stat` result: a tuple of integers, so its hash is equal in any process."""


def is_old_enough(status: os.stat_result, moment_ns: int) -> bool:
    """Return whether a file is so old at `moment_ns` that any later edit changes its ctime."""
    margin_ns = _MARGIN_NS
    if status.st_ctime_ns % _SECOND_NS == 0:  # This file system may count in steps of two seconds.
        margin_ns = 2 * _SECOND_NS
    return moment_ns - status.st_ctime_ns > margin_ns


def group(folder: str, names: Iterable[str]) -> PathGroup:
    return folder, _SEPARATOR.join(names)


def take(paths: Iterable[str]) -> Stamps:
    """Return the `stat` stamps of some absolute paths, which need not exist."""
    folder, names = group("/", paths)
    return Stamps(paths=(folder, names, _hash(_statuses(folder, names))), folders=[])


def take_if_old_enough(
    paths: Iterable[str], folders: Iterable[PathGroup], moment_ns: int
) -> Stamps | None:
    """Return `stat` stamps of paths and folders; None if any may have changed since `moment_ns`."""
    stamped = []
    for folder, names in (group("/", paths), *folders):
        statuses = _statuses(folder, names)
        if not statuses:  # The folder is gone.
            return None
        if not all(is_old_enough(status, moment_ns) for status in statuses if status):
            return None
        stamped.append((folder, names, _hash(statuses)))
    return Stamps(paths=stamped[0], folders=stamped[1:])


def are_unchanged(stamps: Stamps) -> bool:
    return _match([stamps["paths"], *stamps["folders"]])


@contextmanager
def comparing(stamps: Stamps) -> Iterator[Callable[[], bool] | None]:
    """Compare `stat` stamps in parallel. Yield a function that waits and returns True if equal.

    Yield None instead if one of `stamps["paths"]` has changed, which is the case after most edits.
    This function forks, so call it before any thread has started.
    """
    if not _match([stamps["paths"]]):
        yield None
        return
    shares = min(len(os.sched_getaffinity(0)), _MOST_PROCESSES)
    children: list[int] = []

    def wait() -> bool:
        while children:
            _, status = os.waitpid(children.pop(), 0)
            if status != 0:
                return False
        return True

    try:
        for share in range(shares):
            children.append(_fork_comparison(stamps["folders"][share::shares]))
        yield wait
    finally:
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _fork_comparison(groups: Sequence[_StampedGroup]) -> int:
    """Fork a process that exits with status 0 if the groups are unchanged, and return its pid."""
    if child := os.fork():
        return child
    status = 1
    try:
        if _match(groups):
            status = 0
    finally:
        os._exit(status)


def _match(groups: Iterable[_StampedGroup]) -> bool:
    return all(_hash(_statuses(folder, names)) == was for folder, names, was in groups)


def _statuses(folder: str, names: str) -> list[os.stat_result | None]:
    """Return the `stat` of each name, following symlinks. A quick no-op spends most time here."""
    statuses: list[os.stat_result | None] = []
    try:
        descriptor = os.open(folder, os.O_PATH)
    except OSError:
        return statuses
    for name in names.split(_SEPARATOR):
        try:
            statuses.append(os.stat(name, dir_fd=descriptor))
        except OSError:
            statuses.append(None)
    os.close(descriptor)
    return statuses


def _hash(statuses: Iterable[os.stat_result | None]) -> int:
    return hash(tuple([stamp(status) if status else () for status in statuses]))
