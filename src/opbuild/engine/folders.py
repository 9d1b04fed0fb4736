"""A folder as an input: which of its files count, and the walk that finds them."""

import itertools
import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

from opbuild.engine import files, stamps
from opbuild.engine.digests import digest_of
from opbuild.engine.stat_cache import NamedStatus, Snapshot, StatCache

_FEWEST_FILES = 1000


@dataclass(frozen=True)
class Folder:
    """The files below `path`, less those that are skipped. Plain data, so a record can hold it."""

    path: str
    skip_names: str = ""
    """A regular expression. A file or folder whose own name matches it is skipped."""
    skip_paths: tuple[str, ...] = ()
    """Files and folders to skip, relative to `path`."""
    skip_marker: str = ""
    """A subfolder that holds a file of this name is skipped."""
    skip_links_to: str = ""
    """A link to a folder is skipped if its target has this text in it."""
    suffixes: tuple[str, ...] = ("",)
    """Only files whose names end in one of these count."""
    label: str = field(default="", compare=False)
    """What to call the folder in a reason, where its path would not do."""


def walk(
    folder: Folder,
    top: Path,
    cache: StatCache,
    on_folder: Callable[[str, list[str]], None] = lambda name, entries: None,
) -> Iterator[NamedStatus]:
    """Yield the files that count, by their names below `top`, always in the same order.

    Links are followed, unless they lead to a folder above. `on_folder` is told of each folder,
    with those of its entries that are not skipped.
    """
    try:
        ancestors = frozenset(_identity(os.stat(parent)) for parent in top.resolve().parents)
        pending = [("", os.stat(top), ancestors)]
    except OSError:
        return
    has_skipped_name = re.compile(folder.skip_names).fullmatch
    skipped_paths = frozenset(folder.skip_paths)
    while pending:
        prefix, status, ancestors = pending.pop()
        if _identity(status) in ancestors:
            continue
        try:
            descriptor = os.open(f"{top}/{prefix}", os.O_RDONLY | os.O_DIRECTORY)
        except OSError:
            continue
        try:
            entries = cache.listing(prefix, descriptor, status)
            if prefix and folder.skip_marker in entries:
                continue
            unskipped = itertools.filterfalse(has_skipped_name, entries)
            named = [entry for entry in unskipped if prefix + entry not in skipped_paths]
            statuses = _statuses(named, descriptor, folder)
        finally:
            os.close(descriptor)
        on_folder(prefix, list(statuses))
        for entry, found in statuses.items():
            if found and stat.S_ISDIR(found.st_mode):
                pending.append((f"{prefix}{entry}/", found, ancestors | {_identity(status)}))
            elif found and entry.endswith(folder.suffixes):
                yield prefix + entry, found


def _statuses(entries: list[str], parent: int, folder: Folder) -> dict[str, os.stat_result | None]:
    """Return the status of what each entry leads to, if anything. Skipped links are left out."""
    statuses: dict[str, os.stat_result | None] = {}
    for entry in entries:
        try:
            status = os.stat(entry, dir_fd=parent, follow_symlinks=False)
            if stat.S_ISLNK(status.st_mode):
                status = os.stat(entry, dir_fd=parent)
                may_be_skipped = folder.skip_links_to and stat.S_ISDIR(status.st_mode)
                if may_be_skipped and folder.skip_links_to in os.readlink(entry, dir_fd=parent):
                    continue
            statuses[entry] = status
        except OSError:
            statuses[entry] = None
    return statuses


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


class KnownFolder(TypedDict):
    digest: str
    walked_ns: int
    """When the walk began. Nothing in the folder had changed for a while by then."""
    stamps: stamps.Stamps


class FolderDigests:
    """The digests of large folders, each cached with the stamps of everything in the folder.

    Comparing the stamps takes a third of the time of a walk, and a run asks about an installed
    TensorFlow several times.
    """

    def __init__(self, home: Path | None = None) -> None:
        """`home` is the folder in which they are kept between runs."""
        self._home = home
        self._known: dict[str, KnownFolder | None] = {}
        self.unsaved: dict[Path, KnownFolder] = {}

    def recall(self, folder: Folder, top: Path) -> KnownFolder | None:
        """Return what is known of a folder, if nothing in it has changed since."""
        name = _file_name(folder, top)
        if self._home and name not in self._known:
            self._known[name] = files.read_checked(self._home / name)
        known = self._known.get(name)
        if known and stamps.are_unchanged(known["stamps"]):
            return known
        self._known[name] = None
        return None

    def remember(
        self,
        folder: Folder,
        top: Path,
        snapshot: Snapshot,
        walked: Sequence[stamps.PathGroup],
        walked_ns: int,
    ) -> None:
        """Remember the result of a walk, unless the folder is small or has only just changed."""
        if len(snapshot.digests) < _FEWEST_FILES:
            return
        stamped = stamps.take_if_settled([str(top)], walked, walked_ns)
        if not stamped:
            return
        known = KnownFolder(digest=snapshot.digest, walked_ns=walked_ns, stamps=stamped)
        name = _file_name(folder, top)
        self._known[name] = known
        if self._home:
            self.unsaved[self._home / name] = known


def _file_name(folder: Folder, top: Path) -> str:
    return f"folder-stamps-{digest_of([str(top), vars(folder) | {'label': ''}])}.json"
