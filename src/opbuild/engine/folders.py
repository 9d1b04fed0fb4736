"""Folders as inputs: choosing their files, walking them, and caching the digests of large ones."""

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

_MIN_FILES_TO_CACHE = 1000


@dataclass(frozen=True)
class Folder:
    """The files under `path`, except the skipped ones. It is plain data, so it fits in a record."""

    path: str
    skip_names: str = ""
    """A regular expression. A file or folder whose base name matches it is skipped."""
    skip_paths: tuple[str, ...] = ()
    """Files and folders to skip, relative to `path`."""
    skip_marker: str = ""
    """A subfolder is skipped if it contains a file with this name."""
    skip_links_to: str = ""
    """A symlink to a folder is skipped if its target path contains this text."""
    suffixes: tuple[str, ...] = ("",)
    """Only files whose names end in one of these suffixes are included."""
    label: str = field(default="", compare=False)
    """The folder's name in a message that says why a step is stale. The default is `path`."""


def walk(
    folder: Folder,
    top: Path,
    cache: StatCache,
    on_folder: Callable[[str, list[str]], None] = lambda name, entries: None,
) -> Iterator[NamedStatus]:
    """Yield the name (relative to `top`) and the `stat` of each included file, in a fixed order.

    Symlinks are followed, unless they point to a parent folder. `on_folder` is called for each
    folder, with the folder's name and the entries that are not skipped.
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
    """Return each entry's `stat`, following symlinks, or None if it fails. Omit skipped links."""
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
    """When the walk began. At that time, nothing in the folder had changed recently."""
    stamps: stamps.Stamps


class FolderDigests:
    """The digests of large folders, each cached with the `stat` of everything in the folder.

    Comparing each `stat` takes a third of the time of a walk, and a run asks about an installed
    TensorFlow several times.
    """

    def __init__(self, home: Path | None = None) -> None:
        """`home` is the folder in which the digests are saved between runs."""
        self._home = home
        self._known: dict[str, KnownFolder | None] = {}
        self.unsaved: dict[Path, KnownFolder] = {}

    def recall(self, folder: Folder, top: Path) -> KnownFolder | None:
        """Return a folder's cached digest and `stat` stamps, or None if missing or outdated."""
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
        """Cache the result of a walk, unless the folder is small or changed very recently."""
        if len(snapshot.digests) < _MIN_FILES_TO_CACHE:
            return
        stamped = stamps.take_if_old_enough([str(top)], walked, walked_ns)
        if not stamped:
            return
        known = KnownFolder(digest=snapshot.digest, walked_ns=walked_ns, stamps=stamped)
        name = _file_name(folder, top)
        self._known[name] = known
        if self._home:
            self.unsaved[self._home / name] = known


def _file_name(folder: Folder, top: Path) -> str:
    return f"folder-stamps-{digest_of([str(top), vars(folder) | {'label': ''}])}.json"
