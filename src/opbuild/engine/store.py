"""Results by the contents of their inputs, shared between projects.

    entries/KEY/VARIANT   a step's record; one key has a variant for each set of headers seen
    blobs/XX/DIGEST       an output file

Everything is checked on reading, and damage is a miss. Nothing here can fail a build: the first
error is kept in `problem`.
"""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from opbuild.engine import files, records
from opbuild.engine.digests import digest_of, hash_file, is_digest
from opbuild.engine.records import Record

_MOST_VARIANTS = 16
_TRIM_TO = 0.8
_ABANDONED_SECONDS = 3600


class Store:
    def __init__(self, cache_dir: Path, limit: int) -> None:
        # A folder of its own, so that eviction can never meet a file of the user's.
        self.folder = cache_dir / "store-1"
        self.problem: str | None = None
        self._limit = limit
        self._added = 0
        self._opened = time.time()

    def candidates(self, key: str) -> Iterator[Record]:
        """What is stored under a key, last used first."""
        for path in self._variants(key):
            record = records.read(path)
            if record and all(map(is_digest, record.outputs.values())):
                yield record
            else:
                _discard(path)

    def fetch(self, key: str, record: Record, outputs: dict[str, Path]) -> bool:
        """Put a record's outputs in place, unless one of their blobs is missing or damaged."""
        blobs = {name: self._blob(digest) for name, digest in record.outputs.items()}
        for name, blob in blobs.items():
            if not self._holds(record.outputs[name]):
                _discard(blob)
                return False
        try:
            for name, blob in blobs.items():
                files.publish(blob, outputs[name], 0o755 if name in record.executables else 0o644)
        except OSError:  # Evicted by another run just now.
            return False
        for path in (*blobs.values(), self._entry(key, record)):
            _mark_used(path)
        return True

    def put(self, key: str, record: Record, outputs: dict[str, Path]) -> None:
        with self._tolerating():
            if sum(path.stat().st_size for path in outputs.values()) > self._limit:
                return
            for name, path in outputs.items():  # Blobs first: an entry promises that they exist.
                self._put_blob(path, record.outputs[name])
            content = records.encode(record)
            files.write(self._entry(key, record), content)
            self._added += len(content)
            for surplus in self._variants(key)[_MOST_VARIANTS:]:
                _discard(surplus)

    def trim(self) -> None:
        """Evict what was used longest ago. A tally of sizes spares most runs the walk."""
        if not self._added:
            return
        with self._tolerating():
            tally = self.folder / "tally"
            sizes = files.read_text(tally).split()
            with tally.open("a") as stream:
                stream.write(f"{self._added}\n")
            trusted = 0 < len(sizes) < 1000 and all(size.isdigit() for size in sizes)
            if not trusted or sum(map(int, sizes)) + self._added > self._limit:
                files.write(tally, f"{self._evict()}\n")
            self._added = 0

    def is_writable(self) -> bool:
        nearest = next(path for path in (self.folder, *self.folder.parents) if path.exists())
        return os.access(nearest, os.W_OK)

    def erase(self) -> None:
        files.remove(self.folder)

    def _evict(self) -> int:
        present = []
        for folder, _, names in os.walk(self.folder):
            for path in (Path(folder, name) for name in names):
                with suppress(OSError):
                    status = path.stat()
                    if path.suffix != files.TEMPORARY_SUFFIX:
                        present.append((status.st_mtime, status.st_size, path))
                    elif status.st_mtime < self._opened - _ABANDONED_SECONDS:
                        path.unlink()
        total = sum(size for _, size, _ in present)
        goal = self._limit * _TRIM_TO if total > self._limit else total
        for used, size, path in sorted(present):
            # What this run has used goes only to get under the limit itself.
            if total <= (self._limit if used >= self._opened else goal):
                break
            _discard(path)
            total -= size
        return total

    def _put_blob(self, source: Path, digest: str) -> None:
        blob = self._blob(digest)
        if self._holds(digest):
            _mark_used(blob)
            return
        with files.replacing(blob) as temporary:
            shutil.copyfile(source, temporary)
        self._added += blob.stat().st_size

    def _holds(self, digest: str) -> bool:
        try:
            return hash_file(self._blob(digest)) == digest
        except OSError:
            return False

    def _entry(self, key: str, record: Record) -> Path:
        return self.folder / "entries" / key / digest_of(record.discovered)

    def _blob(self, digest: str) -> Path:
        return self.folder / "blobs" / digest[:2] / digest

    def _variants(self, key: str) -> list[Path]:
        try:
            paths = [p for p in (self.folder / "entries" / key).iterdir() if is_digest(p.name)]
            return sorted(paths, key=lambda path: path.stat().st_mtime_ns, reverse=True)
        except OSError:
            return []

    @contextmanager
    def _tolerating(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.problem = self.problem or error.strerror or str(error)


def _mark_used(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)


def _discard(path: Path) -> None:
    with suppress(OSError):
        files.remove(path)
        path.parent.rmdir()
