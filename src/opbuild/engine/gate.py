"""The gate: writing and removing files in places where the user may have files too.

A file is opbuild's if it lies in one of opbuild's private places, or if its content is what opbuild
wrote: the ledger says so, or the file itself proves it. Any other file is the user's. Writing over
it stops the run, and removing it does nothing.
"""

import filecmp
import itertools
import os
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TextIO

from opbuild.engine import disk, ledger
from opbuild.engine.digests import digest_of, hash_file
from opbuild.model import Code, Failure

_LEDGER_BYTES_FOR_EACH_ENTRY = 5000


@dataclass(frozen=True)
class Output:
    """A file that opbuild makes, in a place where the user might have one."""

    path: Path
    is_signed: Callable[[Path], bool] | None = None
    """Proves from a file's content that opbuild wrote it, and that nobody has changed it."""
    fix: str = "Move it away."
    """What to do about a file of the user's that is in the way."""
    is_optional: bool = False
    """True where a file of the user's serves in its place, and so does not stop the run."""
    looks_made: Callable[[Path], bool] | None = None
    """Recognises opbuild's format. That counts only for a file which is not in the ledger."""


OutputOrPath = Output | Path


class Gate:
    def __init__(self, private: Sequence[Path] = ()) -> None:
        """`private` are the files and folders that are wholly opbuild's."""
        self._private = [_real_place(path) for path in private]

    def owns(self, target: OutputOrPath) -> bool:
        """Return whether opbuild may replace or remove whatever is at the target now."""
        output = _as_output(target)
        path = output.path
        if not os.path.lexists(path) or self._is_private(path):
            return True
        if self._has_made(path):
            return True
        if path.is_symlink() or not path.is_file():
            return False
        if output.is_signed and output.is_signed(path):
            return True
        entry = self._entry(path)
        is_known_to_differ = entry and entry.is_last
        return bool(output.looks_made and not is_known_to_differ and output.looks_made(path))

    def check(self, target: OutputOrPath) -> None:
        """Raise if a file of the user's is in the way, of the target or of its folder."""
        output = _as_output(target)
        nearest = next(filter(os.path.exists, output.path.parents))
        if not nearest.is_dir():
            message = f"{nearest} is a file, so {output.path} cannot be written."
            raise Failure.of(Code.FILE_IN_THE_WAY, message, output.fix)
        if not (self.owns(target) or self._was_being_written(output.path)):
            message = f"{output.path} exists, and opbuild did not make it."
            if self._entry(output.path):
                message = f"{output.path} has been changed since opbuild made it."
            raise Failure.of(
                Code.FILE_IN_THE_WAY, f"{message} It will not be overwritten.", output.fix
            )

    @contextmanager
    def replacing(self, target: OutputOrPath) -> Iterator[Path]:
        """Like `disk.replacing`, but raise if a file of the user's is in the way."""
        path = _as_output(target).path
        with disk.replacing(path) as temporary:
            yield temporary
            self._check_or_set_aside(target)
            self._note_made(path, temporary)  # Before the rename, so that a kill cannot disown it.

    def write(self, target: OutputOrPath, content: str | bytes) -> None:
        with self.replacing(target) as temporary:
            temporary.write_bytes(os.fsencode(content))

    def update(self, target: OutputOrPath, content: str) -> None:
        """Write a file, unless it has this content already."""
        path = _as_output(target).path
        if path.is_file() and path.read_bytes() == os.fsencode(content):
            self.adopt(path)
        else:
            self.write(target, content)

    def copy(self, source: Path, target: OutputOrPath, mode: int = 0o644) -> bool:
        """Copy a file into place, and return whether that changed anything.

        An identical file is left alone, for whoever has it loaded.
        """
        path = _as_output(target).path
        filecmp.clear_cache()
        if path.is_file() and filecmp.cmp(source, path, shallow=False):
            self.adopt(path)
            return False
        with self.replacing(target) as temporary:
            shutil.copyfile(source, temporary)
            temporary.chmod(mode)
        return True

    def link(self, path: Path, destination: Path) -> None:
        with self.replacing(path) as temporary:
            temporary.symlink_to(destination)

    def open(self, target: OutputOrPath, *, append: bool = False) -> TextIO:
        """Open a text file that is written bit by bit, such as a log."""
        self.check(target)
        path = _as_output(target).path
        path.parent.mkdir(parents=True, exist_ok=True)
        if append:
            return path.open("a", encoding="utf-8", errors="replace")
        return path.open("w", encoding="utf-8", errors="replace")

    def make_room(self, target: OutputOrPath) -> Path | None:
        """Clear the place of a file that a tool is about to write.

        If a killed tool may have left the file that is there, it is kept under the returned name.
        """
        backup = self._check_or_set_aside(target)
        self.remove(target)
        _as_output(target).path.parent.mkdir(parents=True, exist_ok=True)
        return backup

    def adopt(self, path: Path) -> None:
        """Count a file as opbuild's, as it is now: a tool has written it on opbuild's behalf."""
        self._note_made(path, path)

    def edit(self, path: Path, content: str | bytes) -> None:
        """Rewrite a file of the user's, at their request. Its mode, and a link to it, are kept."""
        real = path.resolve()
        with disk.replacing(real) as temporary:
            temporary.write_bytes(os.fsencode(content))
            if real.exists():
                shutil.copymode(real, temporary)

    def back_up(self, path: Path) -> Path:
        """Copy a file to a name beside it that holds nothing else, and return that name."""
        content = path.read_bytes()
        backup = path.with_name(f"{path.name}.backup")
        numbers = itertools.count(2)
        while os.path.lexists(backup):
            if not backup.is_symlink() and backup.is_file() and backup.read_bytes() == content:
                return backup
            backup = path.with_name(f"{path.name}.backup-{next(numbers)}")
        self.edit(backup, content)
        return backup

    def remove(self, target: OutputOrPath) -> bool:
        """Remove a file or folder if it is opbuild's, and return whether there was one to remove.

        A link is removed, not followed.
        """
        path = _as_output(target).path
        if not os.path.lexists(path) or not self.owns(target):
            return False
        disk.remove(path)
        return True

    def _is_private(self, path: Path) -> bool:
        place = _real_place(path)
        if any(part.endswith(disk.TEMPORARY_SUFFIX) for part in place.parts):
            return True
        return any(place.is_relative_to(private) for private in self._private)

    def _check_or_set_aside(self, target: OutputOrPath) -> Path | None:
        self.check(target)
        path = _as_output(target).path
        if self.owns(target):
            return None
        names = (f"{path.name}.backup{-number or ''}" for number in itertools.count())
        backup = next(name for name in map(path.with_name, names) if not os.path.lexists(name))
        return path.rename(backup)

    def _has_made(self, path: Path) -> bool:
        entry = self._entry(path)
        if not entry or not (path.is_symlink() or path.is_file()):
            return False
        # A power cut can leave a new file empty, and then there is nothing to lose.
        return path.lstat().st_size == 0 or _content_digest(path) in (entry.digest, *entry.earlier)

    def _was_being_written(self, path: Path) -> bool:
        entry = self._entry(path)
        return bool(entry and entry.digest == ledger.BEING_WRITTEN)

    def _entry(self, path: Path) -> ledger.Entry | None:
        return None

    def _note_made(self, path: Path, content: Path) -> None:
        """Take note that `path` is about to have the content of the other file."""


class ProjectGate(Gate):
    """A gate that keeps a ledger of the files that it makes outside its private places."""

    def __init__(self, root: Path, ledger_path: Path, private: Sequence[Path]) -> None:
        super().__init__([ledger_path, *private])
        self.one_offs: set[Path] = set()
        """Outputs that this run asks for, and the config does not. The ledger marks them so."""
        self._root = root
        self._ledger_path = ledger_path
        self._lock = threading.Lock()

    @property
    def made(self) -> dict[Path, ledger.Entry]:
        with self._lock:
            return {self._path(name): entry for name, entry in self._entries.items()}

    def expect(self, path: Path) -> None:
        """Take note that a tool is about to write a file. Call `adopt` once it has ended."""
        if not self._is_private(path):
            self._note(path, ledger.BEING_WRITTEN)

    def forget(self, paths: Iterable[Path]) -> None:
        """Take files out of the ledger."""
        with self._lock:
            for path in paths:
                self._entries.pop(self._name(path), None)
            lines = [ledger.line(name, entry) for name, entry in self._entries.items()]
            with suppress(OSError):  # The disk may be full. An entry too many does no harm.
                self.write(self._ledger_path, "".join(lines))

    @cached_property
    def _entries(self) -> dict[str, ledger.Entry]:
        entries = ledger.read(self._ledger_path)
        return {self._name(self._path(name)): entry for name, entry in entries.items()}

    def _entry(self, path: Path) -> ledger.Entry | None:
        return self._entries.get(self._name(path))

    def _note_made(self, path: Path, content: Path) -> None:
        if not self._is_private(path):
            self._note(path, _content_digest(content))

    def _note(self, path: Path, digest: str) -> None:
        name = self._name(path)
        entry = ledger.Entry(digest, is_one_off=path in self.one_offs)
        if self._is_ledger_bloated():  # A generator that runs every time adds to it every time.
            self.forget([])
        with self._lock:
            if self._entries.get(name) != entry:
                with self.open(self._ledger_path, append=True) as stream:
                    stream.write(ledger.line(name, entry))
                self._entries[name] = entry.after(self._entries.get(name))

    def _is_ledger_bloated(self) -> bool:
        size = self._ledger_path.stat().st_size if self._ledger_path.exists() else 0
        return size > _LEDGER_BYTES_FOR_EACH_ENTRY * (len(self._entries) + 10)

    def _name(self, path: Path) -> str:
        """Return a relative name, so that a copied project does not own the original's files."""
        return os.path.relpath(path, self._root)

    def _path(self, name: str) -> Path:
        return Path(os.path.normpath(self._root / name))


def _as_output(target: OutputOrPath) -> Output:
    if isinstance(target, Output):
        return target
    return Output(target)


def _content_digest(path: Path) -> str:
    """Return the digest of a file's bytes, or of a link's target."""
    if path.is_symlink():
        return digest_of(["link", str(path.readlink())])
    return hash_file(path)


def _real_place(path: Path) -> Path:
    """Return where a file really lies: links are followed up to its folder, but not at its name."""
    return Path(os.path.realpath(path.parent), path.name)
