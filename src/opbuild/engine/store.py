"""The store: a cache of steps' outputs, found by their inputs and shared between projects.

    entries/KEY/INPUTS    a step's record; a key has an entry for each set of discovered inputs
    blobs/XX/DIGEST       an output file
    digests/              the stat caches of folders that projects share

Everything is checked on reading, and damage is a miss. Nothing here can fail a build: the first
error is kept in `problem`.
"""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from opbuild.engine import disk, files, records
from opbuild.engine.digests import digest_of, hash_file, is_digest
from opbuild.engine.disk import TEMPORARY_SUFFIX
from opbuild.engine.gate import Gate
from opbuild.engine.records import Record
from opbuild.model import Failure

# A new version discards the whole store. Raise it after fixing a key that missed an input.
_VERSION = 2
_MOST_ENTRIES = 16
_MOST_TALLY_LINES = 1000
_ABANDONED_SECONDS = 3600
# Evict a little more than necessary, so that the next runs need not evict again.
_TRIM_TO = 0.8


class Store:
    def __init__(self, cache_dir: Path, limit: int) -> None:
        # The store has its own folder, so that eviction cannot delete other files.
        self.folder = cache_dir / f"store-{_VERSION}"
        self.limit = limit
        self.problem: str | None = None
        self.gate = Gate([self.folder, Path(os.path.realpath(self.folder))])
        self._bytes_added = 0
        self._opened_at = time.time()

    def candidates(self, key: str) -> Iterator[Record]:
        """Yield the records that are stored under a key, the most recently used first."""
        for path in self._entries(key):
            record = records.read(path)
            if record and all(map(is_digest, record.outputs.values())):
                yield record
            else:
                _discard(self.gate, path)

    def take(self, key: str, record: Record) -> dict[str, Path] | None:
        """Return the stored file for each output in `record`; None if any is missing or damaged."""
        blobs = {}
        for name, digest in record.outputs.items():
            blobs[name] = self._blob(digest)
            if not self.holds(digest):
                _discard(self.gate, blobs[name])
                return None
        for path in (*blobs.values(), self._entry(key, record)):
            mark_used(path)
        return blobs

    def holds(self, digest: str) -> bool:
        """Return whether the store has an intact file with this digest."""
        try:
            return hash_file(self._blob(digest)) == digest
        except OSError:
            return False

    def put(self, key: str, record: Record, outputs: Mapping[str, Path]) -> None:
        with self._tolerating_errors():
            if sum(path.stat().st_size for path in outputs.values()) > self.limit:
                return
            for name, path in outputs.items():  # Blobs first: an entry implies that they exist.
                self._put_blob(path, record.outputs[name])
            content = records.encode(record)
            self.gate.write(self._entry(key, record), content)
            self._bytes_added += len(content)
            for surplus in self._entries(key)[_MOST_ENTRIES:]:
                _discard(self.gate, surplus)

    def note_written(self, digest: str) -> None:
        """Record that a step has written a file with this digest, without storing the file."""
        self.put(digest_of(["written", digest]), Record(), {})

    def was_written(self, digest: str) -> bool:
        return self.holds(digest) or any(self.candidates(digest_of(["written", digest])))

    def trim(self) -> None:
        """Keep the store under its size limit. A running total lets most runs skip scanning it."""
        if not self._bytes_added:
            return
        tally = self.folder / "tally"
        with self._tolerating_errors():
            sizes = files.read_text(tally).split()
            with self.gate.open(tally, append=True) as stream:
                stream.write(f"{self._bytes_added}\n")
            is_trusted = 0 < len(sizes) < _MOST_TALLY_LINES and all(map(str.isdigit, sizes))
            if not is_trusted or sum(map(int, sizes)) + self._bytes_added > self.limit:
                size = evict(
                    self._finished_files(), self.limit, self.gate, in_use_since=self._opened_at
                )
                self.gate.write(tally, f"{size}\n")
        self._bytes_added = 0

    def erase(self) -> None:
        self.gate.remove(self.folder)

    def _finished_files(self) -> Iterator[Path]:
        """Yield every file except temporary files, and delete abandoned temporary files."""
        for folder, _, names in os.walk(self.folder):
            for name in names:
                path = Path(folder, name)
                if path.suffix != TEMPORARY_SUFFIX:
                    yield path
                    continue
                with suppress(OSError):
                    if path.stat().st_mtime < self._opened_at - _ABANDONED_SECONDS:
                        self.gate.remove(path)

    def _put_blob(self, source: Path, digest: str) -> None:
        blob = self._blob(digest)
        if self.holds(digest):
            mark_used(blob)
        else:
            self.gate.copy(source, blob)
            self._bytes_added += blob.stat().st_size

    def _entry(self, key: str, record: Record) -> Path:
        return self.folder / "entries" / key / record.discoveries_digest

    def _blob(self, digest: str) -> Path:
        return self.folder / "blobs" / digest[:2] / digest

    def _entries(self, key: str) -> list[Path]:
        folder = self.folder / "entries" / key
        try:
            paths = [path for path in folder.iterdir() if is_digest(path.name)]
            return sorted(paths, key=lambda path: path.stat().st_mtime_ns, reverse=True)
        except OSError:
            return []

    @contextmanager
    def _tolerating_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.problem = self.problem or error.strerror or str(error)
        except Failure as failure:  # A symlink in the store points outside the store.
            self.problem = self.problem or str(failure)


def mark_used(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)


def evict(paths: Iterable[Path], limit: int, gate: Gate, *, in_use_since: float) -> int:
    """Delete the least recently used `paths` if they exceed `limit`. Return the size that remains.

    Each path is a file, or a folder without subfolders. A little extra is deleted to make room, but
    paths that were used after `in_use_since` are deleted only to get under `limit`.
    """
    items = []
    for path in paths:
        with suppress(OSError):  # Another run has just evicted the path.
            items.append((path.stat().st_mtime, _size(path), path))
    total = sum(size for _, size, _ in items)
    if total <= limit:
        return total
    for used_at, size, path in sorted(items):
        is_in_use = used_at >= in_use_since
        if total <= limit * _TRIM_TO or (is_in_use and total <= limit):
            break
        _discard(gate, path)
        total -= size
    return total


def _discard(gate: Gate, path: Path) -> None:
    with suppress(OSError):
        gate.remove(path)
        disk.remove_if_empty(path.parent)


def _size(path: Path) -> int:
    if path.is_dir():
        return sum(file.stat().st_size for file in path.iterdir())
    return path.stat().st_size
