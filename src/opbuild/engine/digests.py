"""Content digests of files and folders. `stat` only ever saves rehashing."""

import hashlib
import json
import os
import stat
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from opbuild.engine import files

ABSENT = "absent"
_NOT_A_FILE = "not a file"
_UNREADABLE = "unreadable"
# A file this young can change again without its timestamps moving.
_SETTLING_NS = 2_000_000_000

Skip = Callable[[str], bool]
"""Given a path relative to the walked folder, whether to leave it out."""


def digest_of(value: object) -> str:
    """The digest of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def is_digest(text: str) -> bool:
    return len(text) == 32 and not text.strip("0123456789abcdef")


def hash_file(path: str | Path) -> str:
    hasher = hashlib.sha256()
    with open(path, "rb", buffering=0) as stream:  # noqa: PTH123
        while chunk := stream.read(1 << 20):
            hasher.update(chunk)
    return hasher.hexdigest()[:32]


@dataclass(frozen=True)
class Snapshot:
    """Files at one moment, by name."""

    digests: dict[str, str] = field(default_factory=dict)
    changed_ns: dict[str, int] = field(default_factory=dict, compare=False)

    def __or__(self, other: "Snapshot") -> "Snapshot":
        return Snapshot(self.digests | other.digests, self.changed_ns | other.changed_ns)

    def only(self, names: Iterable[str]) -> "Snapshot":
        digests = {name: self.digests[name] for name in names}
        return Snapshot(digests, {name: self.changed_ns.get(name, 0) for name in digests})

    def without(self, names: Iterable[str]) -> "Snapshot":
        rest = self | Snapshot()
        for name in names:
            rest.digests.pop(name, None)
            rest.changed_ns.pop(name, None)
        return rest

    def changed_after(self, moment_ns: int) -> list[str]:
        return [name for name, changed in self.changed_ns.items() if changed > moment_ns]


class Digests:
    """Takes snapshots, and remembers the digest of each file for as long as its `stat` holds."""

    def __init__(self, root: Path, memory: Path, shared_memory: Path) -> None:
        self.epoch = 0
        """Goes up when a step has run: whatever was observed before may have changed."""
        self._root = root
        self._prefix = f"{root}/"
        self._memory = memory
        self._shared_memory = shared_memory
        self._indexes: dict[str, _Index] = {}
        self._lock = threading.Lock()

    def name(self, path: str | Path) -> str:
        """How keys and reasons spell a path: relative where it is inside the project."""
        return os.fspath(path).removeprefix(self._prefix)

    def path(self, name: str) -> Path:
        return self._root / name

    def files(self, paths: Iterable[str | Path]) -> Snapshot:
        """A snapshot of these paths, which need not exist."""
        index, snapshot = self._index(""), Snapshot()
        for name in map(self.name, paths):
            path = name if name.startswith("/") else self._prefix + name
            try:
                index.add(snapshot, name, path, os.stat(path))  # noqa: PTH116
            except OSError:
                snapshot.digests[name] = ABSENT
        return snapshot

    def file(self, path: str | Path) -> str:
        return self.files([path]).digests[self.name(path)]

    def folder(self, folder: Path, skip: Skip) -> Snapshot:
        """A snapshot of every file below `folder`, named relative to it."""
        index, snapshot = self._index(str(folder)), Snapshot()
        for name, entry in _walk(str(folder), "", skip, frozenset()):
            with suppress(OSError):  # A dangling link, or a file removed just now.
                index.add(snapshot, name, entry.path, entry.stat())
        return snapshot

    def save(self) -> None:
        for index in self._indexes.values():
            index.save()

    def _index(self, scope: str) -> "_Index":
        with self._lock:
            if scope not in self._indexes:
                # A folder outside the project, such as a TensorFlow, is hashed once for all.
                shared = [self._shared_memory] if self.name(scope).startswith("/") else []
                name = f"{digest_of(scope)}.json"
                self._indexes[scope] = _Index([each / name for each in (self._memory, *shared)])
            return self._indexes[scope]


class _Index:
    """Digests by name, each behind the `stat` signature that it was taken under."""

    def __init__(self, paths: list[Path]) -> None:
        self._paths = paths
        self._dirty = False
        self._entries: dict[str, object] = {}
        for path in paths:
            with suppress(OSError, ValueError, TypeError):
                self._entries.update(json.loads(path.read_bytes()))
                break

    def add(self, snapshot: Snapshot, name: str, path: str, status: os.stat_result) -> None:
        if not stat.S_ISREG(status.st_mode):
            snapshot.digests[name] = _NOT_A_FILE
            return
        signature = f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}="
        entry = self._entries.get(name)
        if isinstance(entry, str) and entry.startswith(signature):
            snapshot.digests[name] = entry[len(signature) :]
            snapshot.changed_ns[name] = status.st_ctime_ns
            return
        settled = time.time_ns() - status.st_ctime_ns > _SETTLING_NS
        try:
            snapshot.digests[name] = digest = hash_file(path)
        except PermissionError:
            snapshot.digests[name] = _UNREADABLE
            return
        # Looked at again, so that a write during the hashing counts as a change.
        snapshot.changed_ns[name] = os.stat(path).st_ctime_ns  # noqa: PTH116
        if settled:
            self._entries[name] = signature + digest
            self._dirty = True

    def save(self) -> None:
        for path in self._paths if self._dirty else ():
            with suppress(OSError):  # Forgetting only costs time.
                files.write(path, json.dumps(self._entries))
        self._dirty = False


def _walk(
    folder: str, prefix: str, skip: Skip, links: frozenset[str]
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Every file below `folder`. Links are followed; `links` holds those that led here."""
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    for entry in entries:
        name = prefix + entry.name
        if skip(name):
            continue
        if entry.is_symlink() and os.path.isdir(entry):  # noqa: PTH112
            target = os.path.realpath(entry)
            if target not in links and not Path(folder).resolve().is_relative_to(target):
                yield from _walk(entry.path, name + "/", skip, links | {target})
        elif entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path, name + "/", skip, links)
        else:
            yield name, entry
