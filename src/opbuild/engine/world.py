"""`World`: all reads of files, folders, symlinks and environment variables go through it."""

import itertools
import os
import re
import threading
import time
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from opbuild.engine import files, folders, questions, stamps
from opbuild.engine.digests import ABSENT, digest_of
from opbuild.engine.folders import Folder, FolderDigests, KnownFolder
from opbuild.engine.questions import Question
from opbuild.engine.stat_cache import Snapshot, StatCache

T = TypeVar("T")


@dataclass
class Observations:
    """The files, folders and variables that a run has read, each with the first value seen."""

    files: dict[str, str] = field(default_factory=dict)
    folders: dict[Folder, str] = field(default_factory=dict)
    walked: set[stamps.PathGroup] = field(default_factory=set)
    """Each folder that was visited in a directory walk, with its entries."""
    questions: dict[Question[Any], object] = field(default_factory=dict)
    variables: dict[str, dict[str, str]] = field(default_factory=dict)
    """The environment variables that were read, grouped by the pattern that matched their names."""


@dataclass
class _Cache:
    """The answers that were cached since the last call of `World.invalidate`."""

    files: Snapshot = field(default_factory=Snapshot)
    values: dict[Hashable, Any] = field(default_factory=dict)


class World:
    """Reads files and the environment, and caches each answer until `invalidate` is called.

    A file's name is its path relative to `root`, or its absolute path if it is outside `root`. A
    record with such names is therefore also valid for a checkout in another folder.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.observed = Observations()
        self.stat_caches: dict[str, StatCache] = {}
        self.folder_digests = FolderDigests()
        self._prefix = os.path.join(root, "")
        self._environment = dict(os.environ)
        self._cache = _Cache()
        self._own_caches: Path | None = None
        self._shared_caches: Path | None = None
        self._lock = threading.Lock()

    def keep_stat_caches_in(self, own: Path, shared: Path) -> None:
        """Set where digests are saved between runs. `shared` is for folders outside the project."""
        self._own_caches = own
        self._shared_caches = shared
        self.stat_caches.clear()
        self.folder_digests = FolderDigests(own)

    def invalidate(self, written: Iterable[str | Path] = ()) -> None:
        """Clear all cached answers, and remove the `written` files from the observations."""
        self._cache = _Cache()
        for path in written:
            self.observed.files.pop(self.name(path), None)

    def remember(self, subject: Hashable, compute: Callable[[], T]) -> T:
        """Return `compute()`, cached under `subject`. It may read files only via `World`."""
        values = self._cache.values
        if subject not in values:
            values[subject] = compute()
        value: T = values[subject]
        return value

    def name(self, path: str | Path) -> str:
        return os.fspath(path).removeprefix(self._prefix)

    def path(self, name: str | Path) -> Path:
        return self.root / name

    def absolute(self, name: str | Path) -> str:
        """Like `path`, but return a string. That is much faster for a compile's many headers."""
        return os.path.join(self._prefix, name)

    def variable(self, name: str) -> str | None:
        return self.variables(re.escape(name)).get(name)

    def variables(self, pattern: str) -> dict[str, str]:
        """Return the environment variables whose whole names match a regular expression."""
        if pattern not in self.observed.variables:
            self.observed.variables[pattern] = questions.variables(pattern, self._environment)
        return dict(self.observed.variables[pattern])

    def assignments(self) -> list[str]:
        """Return every variable as NAME=VALUE, for masking secrets. This is not an observation."""
        return [f"{name}={value}" for name, value in self._environment.items()]

    def files(self, paths: Iterable[str | Path]) -> Snapshot:
        """Return a snapshot of these paths, which need not exist.

        For a string that ends in "/", the digest is of the names in that folder. For a string that
        ends in "/.", the digest is of the path with its symlinks resolved.
        """
        known = self._cache.files
        names = [self.name(path) for path in paths]
        new = self._read_files([name for name in names if name not in known.digests])
        known.changed_ns.update(new.changed_ns)
        known.digests.update(new.digests)
        for name, digest in new.digests.items():
            self.observed.files.setdefault(name, digest)
        return known.only(names)

    def digest(self, path: str | Path) -> str:
        return self.files([path]).digests[self.name(path)]

    def text(self, path: Path) -> str:
        """Return a file's text, or "" if the file does not exist."""
        self.digest(path)
        return files.read_text(path)

    def folder(self, folder: Folder) -> Snapshot:
        """Return a snapshot of the files in a folder, with names relative to the folder."""
        return self.remember(folder, lambda: self._walk(folder, []))

    def folder_digest(self, folder: Folder) -> str:
        """Return the digest of a folder's snapshot, without walking the folder if possible."""

        def read() -> str:
            if folder in self._cache.values:
                return self.folder(folder).digest
            if known := self._cached_walk(folder):
                return known["digest"]
            walked: list[stamps.PathGroup] = []
            walked_ns = time.time_ns()
            snapshot = self._cache.values[folder] = self._walk(folder, walked)
            top = self.path(folder.path)
            self.folder_digests.remember(folder, top, snapshot, walked, walked_ns)
            return snapshot.digest

        return self.remember((folder, "digest"), read)

    def changed_in(self, folder: Folder, since_ns: int) -> list[str]:
        """Return the names of the files in a folder that changed after `since_ns`."""
        known = self._cached_walk(folder)
        if known and known["walked_ns"] <= since_ns:
            return []
        return self.folder(folder).changed_after(since_ns)

    def paths_in(self, folder: Folder) -> list[str]:
        """Return the absolute paths of a folder and of all its subfolders and files."""
        top = self.path(folder.path)
        subfolders = [""]
        found = folders.walk(
            folder, top, self._stat_cache(top), lambda name, _: subfolders.append(name)
        )
        names = [name for name, _ in found]
        return [f"{top}/{name}" for name in (*subfolders, *names)]

    def has_more_files_than(self, folder: Folder, limit: int) -> bool:
        """Return whether a folder has over `limit` files, without hashing any of them."""
        if folder in self._cache.values:
            return len(self.folder(folder).digests) > limit
        top = self.path(folder.path)
        found = folders.walk(folder, top, self._stat_cache(top))
        return any(itertools.islice(found, limit, None))

    def exists(self, path: str | Path) -> bool:
        return self._ask(questions.KindOf(self.absolute(path))) != "absent"

    def is_file(self, path: str | Path) -> bool:
        return self._ask(questions.KindOf(self.absolute(path))) == "file"

    def is_folder(self, path: str | Path) -> bool:
        return self._ask(questions.KindOf(self.absolute(path))) == "folder"

    def resolve(self, path: str | Path) -> Path:
        """Return the absolute path with all symlinks resolved."""
        return Path(self._ask(questions.RealPath(self.absolute(path))))

    def listing(self, folder: str | Path) -> tuple[str, ...]:
        return self._ask(questions.Listing(self.absolute(folder)))

    def glob(self, pattern: str, folder: Path) -> list[Path]:
        return sorted(map(Path, self.glob_names(pattern, folder)))

    def glob_names(self, pattern: str, folder: Path) -> set[str]:
        """Like `glob`, but return strings. That is much faster if there are many matches."""
        return set(self._ask(questions.Matches(pattern, str(folder))))

    def which(self, name: str | Path, search_path: str | None = None) -> Path | None:
        """Find a program on `search_path`, which defaults to PATH. Symlinks are not resolved."""
        search_path = search_path or self.variable("PATH") or os.defpath
        found = self._ask(questions.Program(os.fspath(name), search_path))
        if not found:
            return None
        return Path(found).absolute()

    def free_disk(self, path: Path, enough: int) -> int:
        """Return the number of free bytes on a path's disk, but at most `enough`."""
        return self._ask(questions.FreeDisk(str(path), enough))

    def printed_by(self, python: Path, script: Path) -> str:
        """Run a script with `python` and return its output. It must be quick and change nothing."""
        return self._ask(questions.Printed(str(python), str(script)))

    def _walk(self, folder: Folder, walked: list[stamps.PathGroup]) -> Snapshot:
        """Return a folder's snapshot, and append each visited folder to `walked`."""
        top = self.path(folder.path)
        cache = self._stat_cache(top)

        def note(name: str, entries: list[str]) -> None:
            walked.append(stamps.group(f"{top}/{name}", entries))

        snapshot = cache.snapshot(folders.walk(folder, top, cache, note))
        self.observed.walked.update(walked)
        if folder not in self.observed.folders:
            self.observed.folders[folder] = snapshot.digest
        return snapshot

    def _cached_walk(self, folder: Folder) -> KnownFolder | None:
        """Return the cached result of an earlier walk if still valid, and count it as observed."""

        def compare() -> KnownFolder | None:
            known = self.folder_digests.recall(folder, self.path(folder.path))
            if known:
                walked = known["stamps"]["folders"]
                self.observed.walked.update((path, names) for path, names, _ in walked)
                self.observed.folders.setdefault(folder, known["digest"])
            return known

        return self.remember((folder, "known"), compare)

    def _ask(self, question: Question[T]) -> T:
        answer = self.remember(question, question.ask)
        self.observed.questions.setdefault(question, answer)
        return answer

    def _read_files(self, names: list[str]) -> Snapshot:
        snapshot = Snapshot()
        present = []
        for name in names:
            if name.endswith("/"):
                snapshot.digests[name] = digest_of(self.listing(name))
                continue
            if name.endswith("/."):
                snapshot.digests[name] = digest_of(self.name(self.resolve(name.removesuffix("/."))))
                continue
            try:
                present.append((name, os.stat(self.absolute(name))))
            except OSError:
                snapshot.digests[name] = ABSENT
        if not present:
            return snapshot
        return snapshot | self._stat_cache(None).snapshot(present)

    def _stat_cache(self, top: Path | None) -> StatCache:
        """Return the stat cache for the folder `top`, or for individual files if `top` is None."""
        scope = str(top or "")
        with self._lock:
            if scope not in self.stat_caches:
                places = [self._own_caches]
                if top and not top.is_relative_to(self.root):
                    places.append(self._shared_caches)
                copies = [place / f"{digest_of(scope)}.json" for place in places if place]
                self.stat_caches[scope] = StatCache(str(top or self.root), copies)
            return self.stat_caches[scope]
