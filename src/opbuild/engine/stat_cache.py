"""A cache of file digests and folder listings. An entry is valid while its `stat` is unchanged."""

import errno
import itertools
import os
import stat
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.digests import ABSENT, NOT_A_FILE, UNREADABLE, digest_of_bytes, hash_file
from opbuild.engine.stamps import is_old_enough, stamp

# Threads help only for large files, where hashing takes longer than the Python code around it.
_LARGE = 1 << 20

NamedStatus = tuple[str, os.stat_result]
"""A file's name and its `stat` result."""


@dataclass(frozen=True)
class Snapshot:
    """The digests of some files at one moment, by name."""

    digests: dict[str, str] = field(default_factory=dict)
    changed_ns: dict[str, int] = field(default_factory=dict, compare=False)
    """When each file last changed: its ctime."""

    @property
    def digest(self) -> str:
        """A digest of the whole snapshot. It depends on the order, which is fixed for a folder."""
        listing = "\0".join(itertools.chain(self.digests, self.digests.values()))
        return digest_of_bytes(os.fsencode(listing))

    def __or__(self, other: "Snapshot") -> "Snapshot":
        return Snapshot(self.digests | other.digests, self.changed_ns | other.changed_ns)

    def only(self, names: Iterable[str]) -> "Snapshot":
        part = Snapshot()
        for name in names:
            part.digests[name] = self.digests[name]
            part.changed_ns[name] = self.changed_ns.get(name, 0)
        return part

    def without(self, names: Iterable[str]) -> "Snapshot":
        rest = Snapshot(dict(self.digests), dict(self.changed_ns))
        for name in names:
            rest.digests.pop(name, None)
            rest.changed_ns.pop(name, None)
        return rest

    def changed_after(self, moment_ns: int) -> list[str]:
        return [name for name, changed in self.changed_ns.items() if changed > moment_ns]


class StatCache:
    """The cached digests of the files in one folder tree. Losing the cache only costs time."""

    def __init__(self, folder: str, copies: Sequence[Path] = ()) -> None:
        """`copies` are the files in which the cache is saved. The first intact copy is loaded."""
        self.copies = copies
        self.is_modified = False
        self.entries: dict[str, str] = {}
        self._folder = folder
        for copy in copies:
            if not self.entries:
                self.entries = files.read_checked(copy) or {}

    def snapshot(self, found: Iterable[NamedStatus]) -> Snapshot:
        """Return the digests of these files. Only files that are not in the cache are hashed."""
        snapshot = Snapshot()
        digests, changed_ns = snapshot.digests, snapshot.changed_ns
        unknown = []
        for name, status in found:  # A run with nothing to do spends most of its time here.
            changed_ns[name] = status.st_ctime_ns
            known, _, digest = self.entries.get(name, "").partition("=")
            if known == signature(status):
                digests[name] = digest
            elif stat.S_ISREG(status.st_mode):
                digests[name] = ABSENT
                unknown.append((name, status))
            else:
                digests[name] = NOT_A_FILE
                del changed_ns[name]
        if unknown:
            self._hash_all(unknown, snapshot)
        return snapshot

    def listing(self, name: str, descriptor: int, status: os.stat_result) -> list[str]:
        """Return the sorted entries of an open folder. They are cached until its `stat` changes."""
        known, _, joined = self.entries.get(name, "").partition("=")
        if known != signature(status):
            now_ns = time.time_ns()
            joined = "/".join(sorted(os.listdir(descriptor)))
            self._remember(name, status, joined, now_ns)
        if not joined:
            return []
        return joined.split("/")

    def _hash_all(self, unknown: list[NamedStatus], snapshot: Snapshot) -> None:
        largest_first = sorted(unknown, key=lambda found: found[1].st_size, reverse=True)
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            for name, status in largest_first:
                if status.st_size > _LARGE:
                    pool.submit(self._hash, name, status, snapshot)
                else:
                    self._hash(name, status, snapshot)

    def _hash(self, name: str, status: os.stat_result, snapshot: Snapshot) -> None:
        path = os.path.join(self._folder, name)
        now_ns = time.time_ns()
        try:
            digest = hash_file(path)
            # Call `stat` again, so that a write during the hashing counts as a change.
            snapshot.changed_ns[name] = os.stat(path).st_ctime_ns
        except OSError as error:
            if error.errno == errno.EACCES:
                snapshot.digests[name] = UNREADABLE
            return
        snapshot.digests[name] = digest
        self._remember(name, status, digest, now_ns)

    def _remember(self, name: str, status: os.stat_result, value: str, seen_ns: int) -> None:
        if is_old_enough(status, seen_ns):
            self.entries[name] = f"{signature(status)}={value}"
            self.is_modified = True


def signature(status: os.stat_result) -> str:
    """Return a file's `stat` stamp as one hex number, which is faster to format than a tuple."""
    return hex(hash(stamp(status)))
