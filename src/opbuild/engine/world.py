"""The one way to look at files, folders, links and environment variables."""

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
    """All that a run has looked at, each with the first answer that it got."""

    files: dict[str, str] = field(default_factory=dict)
    folders: dict[Folder, str] = field(default_factory=dict)
    walked: set[stamps.PathGroup] = field(default_factory=set)
    """Each folder that a walk has entered, with its entries."""
    questions: dict[Question[Any], object] = field(default_factory=dict)
    variables: dict[str, dict[str, str]] = field(default_factory=dict)
    """By the pattern that their names were matched against."""


@dataclass
class _Memory:
    """The answers that still hold."""

    files: Snapshot = field(default_factory=Snapshot)
    values: dict[Hashable, Any] = field(default_factory=dict)


class World:
    """Answers each question once, until it is told that a step has changed things.

    Files are named relative to `root` where they lie below it, and else by their absolute paths.
    So a record that holds such names is as true for a checkout in another folder.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.observed = Observations()
        self.stat_caches: dict[str, StatCache] = {}
        self.folder_digests = FolderDigests()
        self._prefix = os.path.join(root, "")
        self._environment = dict(os.environ)
        self._memory = _Memory()
        self._own_caches: Path | None = None
        self._shared_caches: Path | None = None
        self._lock = threading.Lock()

    def keep_stat_caches_in(self, own: Path, shared: Path) -> None:
        """Name where digests are kept between runs. Projects share those of outside folders."""
        self._own_caches = own
        self._shared_caches = shared
        self.stat_caches.clear()
        self.folder_digests = FolderDigests(own)

    def invalidate(self, written: Iterable[str | Path] = ()) -> None:
        """Forget every answer. What was seen of the `written` files no longer counts as seen."""
        self._memory = _Memory()
        for path in written:
            self.observed.files.pop(self.name(path), None)

    def remember(self, subject: Hashable, work_out: Callable[[], T]) -> T:
        """Return a fact that follows from other answers, working it out only once."""
        values = self._memory.values
        if subject not in values:
            values[subject] = work_out()
        value: T = values[subject]
        return value

    def name(self, path: str | Path) -> str:
        return os.fspath(path).removeprefix(self._prefix)

    def path(self, name: str | Path) -> Path:
        return self.root / name

    def absolute(self, name: str | Path) -> str:
        """Return `path` as text, which is far quicker for the thousand headers of a compile."""
        return os.path.join(self._prefix, name)

    def variable(self, name: str) -> str | None:
        return self.variables(re.escape(name)).get(name)

    def variables(self, pattern: str) -> dict[str, str]:
        """Return the environment variables whose whole names match a regular expression."""
        if pattern not in self.observed.variables:
            self.observed.variables[pattern] = questions.variables(pattern, self._environment)
        return dict(self.observed.variables[pattern])

    def assignments(self) -> list[str]:
        """Return every variable as NAME=VALUE. This is for masking, and observes nothing."""
        return [f"{name}={value}" for name, value in self._environment.items()]

    def files(self, paths: Iterable[str | Path]) -> Snapshot:
        """Return a snapshot of these paths, which need not exist.

        Text that ends in a slash stands for the names in that folder, and text that ends in "/."
        for the place that the path leads to.
        """
        known = self._memory.files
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
        """Return a file's text, or nothing where there is no such file."""
        self.digest(path)
        return files.read_text(path)

    def folder(self, folder: Folder) -> Snapshot:
        """Return a snapshot of the files in a folder, named relative to it."""
        return self.remember(folder, lambda: self._walk(folder, []))

    def folder_digest(self, folder: Folder) -> str:
        """Return the digest of a folder's snapshot, without a walk where that can be done."""

        def read() -> str:
            if folder in self._memory.values:
                return self.folder(folder).digest
            if known := self._recall(folder):
                return known["digest"]
            walked: list[stamps.PathGroup] = []
            walked_ns = time.time_ns()
            snapshot = self._memory.values[folder] = self._walk(folder, walked)
            top = self.path(folder.path)
            self.folder_digests.remember(folder, top, snapshot, walked, walked_ns)
            return snapshot.digest

        return self.remember((folder, "digest"), read)

    def changed_in(self, folder: Folder, since_ns: int) -> list[str]:
        """Return the files in a folder that have changed since a moment."""
        known = self._recall(folder)
        if known and known["walked_ns"] <= since_ns:
            return []
        return self.folder(folder).changed_after(since_ns)

    def paths_in(self, folder: Folder) -> list[str]:
        """Return the absolute paths of a folder's files, of its subfolders, and of itself."""
        top = self.path(folder.path)
        subfolders = [""]
        found = folders.walk(
            folder, top, self._stat_cache(top), lambda name, _: subfolders.append(name)
        )
        names = [name for name, _ in found]
        return [f"{top}/{name}" for name in (*subfolders, *names)]

    def holds_more_than(self, folder: Folder, limit: int) -> bool:
        """Return whether a folder has over `limit` files, without hashing any of them."""
        if folder in self._memory.values:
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
        """Return where a path leads once its links are followed."""
        return Path(self._ask(questions.RealPath(self.absolute(path))))

    def listing(self, folder: str | Path) -> tuple[str, ...]:
        return self._ask(questions.Listing(self.absolute(folder)))

    def glob(self, pattern: str, folder: Path) -> list[Path]:
        return sorted(map(Path, self.glob_names(pattern, folder)))

    def glob_names(self, pattern: str, folder: Path) -> set[str]:
        """Return the matches as text, which is far quicker where there are many."""
        return set(self._ask(questions.Matches(pattern, str(folder))))

    def which(self, name: str | Path, search_path: str | None = None) -> Path | None:
        """Find a program on `search_path`, or else on PATH. Links are not followed."""
        search_path = search_path or self.variable("PATH") or os.defpath
        found = self._ask(questions.Program(os.fspath(name), search_path))
        if not found:
            return None
        return Path(found).absolute()

    def free_disk(self, path: Path, enough: int) -> int:
        """Return the free bytes on a path's disk, or `enough` where there are more."""
        return self._ask(questions.FreeDisk(str(path), enough))

    def printed_by(self, python: Path, script: Path) -> str:
        """Return what a Python prints for a quick script that changes nothing."""
        return self._ask(questions.Printed(str(python), str(script)))

    def _walk(self, folder: Folder, walked: list[stamps.PathGroup]) -> Snapshot:
        """Return a folder's snapshot, and add each folder that was entered to `walked`."""
        top = self.path(folder.path)
        cache = self._stat_cache(top)

        def note(name: str, entries: list[str]) -> None:
            walked.append(stamps.group(f"{top}/{name}", entries))

        snapshot = cache.snapshot(folders.walk(folder, top, cache, note))
        self.observed.walked.update(walked)
        if folder not in self.observed.folders:
            self.observed.folders[folder] = snapshot.digest
        return snapshot

    def _recall(self, folder: Folder) -> KnownFolder | None:
        """Return what an earlier walk found, if it still holds. That counts as observed."""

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
        """Return the cache for a folder; for None, that of the files that are asked for singly."""
        scope = str(top or "")
        with self._lock:
            if scope not in self.stat_caches:
                places = [self._own_caches]
                if top and not top.is_relative_to(self.root):
                    places.append(self._shared_caches)
                copies = [place / f"{digest_of(scope)}.json" for place in places if place]
                self.stat_caches[scope] = StatCache(str(top or self.root), copies)
            return self.stat_caches[scope]
