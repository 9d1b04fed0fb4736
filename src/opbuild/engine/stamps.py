"""Telling from a file's `stat` that it has not changed."""

import os
import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter

SEPARATOR = "\0"

Group = tuple[str, str]
"""A folder, and the names of some paths from there, joined by `SEPARATOR`."""
Stamped = tuple[str, str, int]
"""A group, and the hash of its paths' stamps."""

_MOST_PROCESSES = 4
_SECOND_NS = 1_000_000_000
# The clock that stamps files ticks every few milliseconds.
_MARGIN_NS = _SECOND_NS // 10

stamp = attrgetter("st_ino", "st_size", "st_mtime_ns", "st_ctime_ns")
"""Return the part of a `stat` that changes whenever the content does.

A tuple of integers has the same 64-bit hash in every process.
"""


def is_settled(status: os.stat_result, moment_ns: int) -> bool:
    """Return whether a file was old enough at a moment for any later change to alter its stamp."""
    margin_ns = _MARGIN_NS
    if status.st_ctime_ns % _SECOND_NS == 0:  # This file system may count in steps of two seconds.
        margin_ns = 2 * _SECOND_NS
    return moment_ns - status.st_ctime_ns > margin_ns


def take(groups: Iterable[Group], moment_ns: int) -> list[Stamped] | None:
    """Return the groups with their stamps; None if a path may have changed since a moment."""
    stamped = []
    for folder, names in groups:
        statuses = _statuses(folder, names)
        if not statuses:  # The folder is gone.
            return None
        if not all(is_settled(status, moment_ns) for status in statuses if status):
            return None
        stamped.append((folder, names, _hash(statuses)))
    return stamped


def are_unchanged(groups: Iterable[Stamped]) -> bool:
    return all(_hash(_statuses(folder, names)) == was for folder, names, was in groups)


@contextmanager
def comparing(groups: Sequence[Stamped]) -> Iterator[Callable[[], bool]]:
    """Start `are_unchanged` on every core, and yield a function that waits for its answer.

    It forks, so it is for a process that has no threads yet.
    """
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
            children.append(_fork_comparison(groups[share::shares]))
        yield wait
    finally:
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _fork_comparison(groups: Sequence[Stamped]) -> int:
    """Return the id of a new process, which exits with 0 if the groups are unchanged."""
    if child := os.fork():
        return child
    status = 1
    try:
        if are_unchanged(groups):
            status = 0
    finally:
        os._exit(status)


def _statuses(folder: str, names: str) -> list[os.stat_result | None]:
    """Return the status of what each name leads to. This loop is most of a quick no-op."""
    statuses: list[os.stat_result | None] = []
    try:
        descriptor = os.open(folder, os.O_PATH)
    except OSError:
        return statuses
    for name in names.split(SEPARATOR):
        try:
            statuses.append(os.stat(name, dir_fd=descriptor))
        except OSError:
            statuses.append(None)
    os.close(descriptor)
    return statuses


def _hash(statuses: Iterable[os.stat_result | None]) -> int:
    return hash(tuple([stamp(status) if status else () for status in statuses]))
