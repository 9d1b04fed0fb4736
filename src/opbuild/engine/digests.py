"""Content digests of files and folders. `stat` only ever saves rehashing."""

import errno
import hashlib
import itertools
import json
import os
import stat
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from opbuild.engine import files

ABSENT = "absent"
_NOT_A_FILE = "not a file"
_UNREADABLE = "unreadable"
# A file this young can change again without its timestamps moving.
_SETTLING_NS = 2_000_000_000
_LARGE = 1 << 20

Skip = Callable[[str], bool]
"""Given a path relative to the walked folder, whether to leave it out."""


def digest_of(value: object) -> str:
    """The digest of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def is_digest(text: str) -> bool:
    return len(text) == 32 and not text.strip("0123456789abcdef")


def hash_file(path: str | Path) -> str:
    hasher = hashlib.sha256()
    with open(path, "rb", buffering=0) as stream:
        while chunk := stream.read(1 << 20):
            hasher.update(chunk)
    return hasher.hexdigest()[:32]


@dataclass(frozen=True)
class Snapshot:
    """Files at one moment, by name."""

    digests: dict[str, str] = field(default_factory=dict)
    changed_ns: dict[str, int] = field(default_factory=dict, compare=False)

    @property
    def digest(self) -> str:
        """Of a folder's snapshot, whose order is always the same."""
        listing = "\0".join(itertools.chain(self.digests, self.digests.values()))
        return hashlib.sha256(os.fsencode(listing)).hexdigest()[:32]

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

    def __init__(
        self, root: Path, memory: Path | None = None, shared_memory: Path | None = None
    ) -> None:
        self.epoch = 0
        """Goes up when a step starts or ends: whatever was observed before may have changed."""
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
        snapshot, present = Snapshot(), []
        for name in map(self.name, paths):
            try:
                present.append((name, os.stat(os.path.join(self._prefix, name))))
            except OSError:
                snapshot.digests[name] = ABSENT
        return snapshot | self._index("").snapshot(self._prefix, present)

    def file(self, path: str | Path) -> str:
        return self.files([path]).digests[self.name(path)]

    def folder(self, folder: Path, skip: Skip) -> Snapshot:
        """A snapshot of every file below `folder`, named relative to it."""
        index = self._index(str(folder))
        return index.snapshot(f"{folder}/", _walk(folder, skip, index))

    def save(self) -> None:
        for index in self._indexes.values():
            index.save()

    def _index(self, scope: str) -> "_Index":
        with self._lock:
            if scope not in self._indexes:
                # A folder outside the project, such as a TensorFlow, is hashed once for all.
                shared = [self._shared_memory] if self.name(scope).startswith("/") else []
                name = f"{digest_of(scope)}.json"
                self._indexes[scope] = _Index(
                    [each / name for each in (self._memory, *shared) if each]
                )
            return self._indexes[scope]


class _Index:
    """Digests by name, each behind the `stat` signature that it was taken under."""

    def __init__(self, paths: list[Path]) -> None:
        self._paths = paths
        self._dirty = False
        self._entries: dict[str, str] = next(filter(None, map(files.read_checked, paths)), {})

    def snapshot(self, prefix: str, found: Iterable[tuple[str, os.stat_result]]) -> Snapshot:
        snapshot, unknown = Snapshot(), []
        for name, status in found:
            if stat.S_ISREG(status.st_mode):
                snapshot.changed_ns[name] = status.st_ctime_ns
                digest = self._recall(name, status)
            else:
                digest = _NOT_A_FILE
            snapshot.digests[name] = digest or ABSENT
            if not digest:
                unknown.append((name, status))

        def learn(name: str, status: os.stat_result) -> None:
            path, now_ns = os.path.join(prefix, name), time.time_ns()
            try:
                snapshot.digests[name] = digest = hash_file(path)
                # Looked at again, so that a write during the hashing counts as a change.
                snapshot.changed_ns[name] = os.stat(path).st_ctime_ns
                self._remember(name, status, digest, now_ns)
            except OSError as error:
                snapshot.digests[name] = _UNREADABLE if error.errno == errno.EACCES else ABSENT

        # Threads pay only on large files, where the hashing outweighs the interpreter.
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            for name, status in sorted(unknown, key=lambda each: -each[1].st_size):
                pool.submit(learn, name, status) if status.st_size > _LARGE else learn(name, status)
        return snapshot

    def listing(self, name: str, folder: int, status: os.stat_result) -> list[str]:
        """A folder's `stat` changes with its entries, as a file's does with its content."""
        names = self._recall(name, status)
        if names is None:
            now_ns, names = time.time_ns(), "/".join(sorted(os.listdir(folder)))
            self._remember(name, status, names, now_ns)
        return names.split("/") if names else []

    def _recall(self, name: str, status: os.stat_result) -> str | None:
        signature, _, value = self._entries.get(name, "").partition("=")
        return value if signature == _signature(status) else None

    def _remember(self, name: str, status: os.stat_result, value: str, seen_ns: int) -> None:
        if seen_ns - status.st_ctime_ns > _SETTLING_NS:
            self._entries[name] = f"{_signature(status)}={value}"
            self._dirty = True

    def save(self) -> None:
        for path in self._paths if self._dirty else ():
            with suppress(OSError):  # Forgetting only costs time.
                files.write(path, files.checked(self._entries))
        self._dirty = False


def _signature(status: os.stat_result) -> str:
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _walk(top: Path, skip: Skip, index: _Index) -> Iterator[tuple[str, os.stat_result]]:
    """Every file below a folder. Links are followed, unless they lead to a folder above."""
    try:
        outside = [(each.st_dev, each.st_ino) for each in map(os.stat, top.resolve().parents)]
        pending = [("", os.stat(top), frozenset(outside))]
    except OSError:
        return
    while pending:
        prefix, status, above = pending.pop()
        if (identity := (status.st_dev, status.st_ino)) in above:
            continue
        try:
            folder = os.open(f"{top}/{prefix}", os.O_RDONLY | os.O_DIRECTORY)
        except OSError:
            continue
        try:
            for entry in index.listing(prefix, folder, status):
                if skip(name := prefix + entry):
                    continue
                try:
                    found = os.stat(entry, dir_fd=folder)
                except OSError:  # A dangling link, or a file removed just now.
                    continue
                if stat.S_ISDIR(found.st_mode):
                    pending.append((f"{name}/", found, above | {identity}))
                else:
                    yield name, found
        finally:
            os.close(folder)
