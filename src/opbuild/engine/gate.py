"""The gate: writing and removing files in places where the user may have files too.

opbuild owns a file if it is in one of opbuild's private folders, or if it still has the content
that opbuild wrote, according to the ledger or a signature in the file. Any other file belongs to
the user. An attempt to overwrite it stops the run, and an attempt to remove it does nothing.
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

_MAX_LEDGER_BYTES_PER_ENTRY = 5000


@dataclass(frozen=True)
class Output:
    """A file that opbuild writes, at a path where the user might already have a file."""

    path: Path
    is_signed: Callable[[Path], bool] | None = None
    """Checks from a file's content that opbuild wrote the file, and that nobody has edited it."""
    fix: str = "Move the file somewhere else."
    """The advice to show if a user's file is already at this path."""
    is_optional: bool = False
    """If True, a user's file at this path is used instead, and does not stop the run."""
    has_our_format: Callable[[Path], bool] | None = None
    """Checks whether a file has opbuild's format. Used only if the file is not in the ledger."""


OutputOrPath = Output | Path


class Gate:
    """A gate without a ledger. It recognises opbuild's files by their location or signature."""

    def __init__(self, private: Sequence[Path] = ()) -> None:
        """`private` lists the files and folders that belong entirely to opbuild."""
        self._private = [_resolve_parent(path) for path in private]

    def owns(self, target: OutputOrPath) -> bool:
        """Return whether opbuild may replace or remove whatever is at the target's path."""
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
        return bool(
            output.has_our_format and not is_known_to_differ and output.has_our_format(path)
        )

    def check(self, target: OutputOrPath) -> None:
        """Raise `Failure` if a user's file blocks the target's path or one of its folders."""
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
        """Like `disk.replacing`, but raise `Failure` rather than overwrite a user's file."""
        path = _as_output(target).path
        with disk.replacing(path) as temporary:
            yield temporary
            self._check_or_set_aside(target)
            # Record it before the rename, so that opbuild owns the file even if it is killed.
            self._record_written(path, temporary)

    def write(self, target: OutputOrPath, content: str | bytes) -> None:
        with self.replacing(target) as temporary:
            temporary.write_bytes(os.fsencode(content))

    def update(self, target: OutputOrPath, content: str) -> None:
        """Write a file, unless it already has this content."""
        path = _as_output(target).path
        if path.is_file() and path.read_bytes() == os.fsencode(content):
            self.adopt(path)
        else:
            self.write(target, content)

    def copy(self, source: Path, target: OutputOrPath, mode: int = 0o644) -> bool:
        """Copy a file to the target, and return whether the target changed.

        An identical target is not replaced, because a process may have it loaded.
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
        """Open a text file, such as a log, for writing in pieces. The write is not atomic."""
        self.check(target)
        path = _as_output(target).path
        path.parent.mkdir(parents=True, exist_ok=True)
        if append:
            return path.open("a", encoding="utf-8", errors="replace")
        return path.open("w", encoding="utf-8", errors="replace")

    def prepare_output(self, target: OutputOrPath) -> Path | None:
        """Remove the file that a tool is about to write, and create its parent folder.

        If a killed tool may have written the existing file, rename it instead, and return its new
        path.
        """
        backup = self._check_or_set_aside(target)
        self.remove(target)
        _as_output(target).path.parent.mkdir(parents=True, exist_ok=True)
        return backup

    def adopt(self, path: Path) -> None:
        """Record a file, with its current content, as opbuild's. Call it after a tool wrote it."""
        self._record_written(path, path)

    def edit(self, path: Path, content: str | bytes) -> None:
        """Rewrite a user's file at their request. Keep its permissions and any symlink to it."""
        real = path.resolve()
        with disk.replacing(real) as temporary:
            temporary.write_bytes(os.fsencode(content))
            if real.exists():
                shutil.copymode(real, temporary)

    def back_up(self, path: Path) -> Path:
        """Back up a file in the same folder, never overwriting a file. Return the backup's path."""
        content = path.read_bytes()
        for backup in _backup_paths(path, first_number=2):
            if not os.path.lexists(backup):
                self.edit(backup, content)
                break
            if not backup.is_symlink() and backup.is_file() and backup.read_bytes() == content:
                break
        return backup

    def remove(self, target: OutputOrPath) -> bool:
        """Remove a file or folder if opbuild owns it, and return whether anything was removed.

        A symlink is removed, not followed.
        """
        path = _as_output(target).path
        if not os.path.lexists(path) or not self.owns(target):
            return False
        disk.remove(path)
        return True

    def _is_private(self, path: Path) -> bool:
        place = _resolve_parent(path)
        if any(part.endswith(disk.TEMPORARY_SUFFIX) for part in place.parts):
            return True
        return any(place.is_relative_to(private) for private in self._private)

    def _check_or_set_aside(self, target: OutputOrPath) -> Path | None:
        """Like `check`. Rename a file that a killed tool may have written, and return its path."""
        self.check(target)
        path = _as_output(target).path
        if self.owns(target):
            return None
        backups = _backup_paths(path, first_number=1)
        return path.rename(next(backup for backup in backups if not os.path.lexists(backup)))

    def _has_made(self, path: Path) -> bool:
        entry = self._entry(path)
        if not entry or not (path.is_symlink() or path.is_file()):
            return False
        # A power failure can leave a new file empty. Replacing an empty file loses nothing.
        return path.lstat().st_size == 0 or _content_digest(path) in (entry.digest, *entry.earlier)

    def _was_being_written(self, path: Path) -> bool:
        entry = self._entry(path)
        return bool(entry and entry.digest == ledger.BEING_WRITTEN)

    def _entry(self, path: Path) -> ledger.Entry | None:
        """Return a path's entry in the ledger. Only `ProjectGate` has a ledger."""
        return None

    def _record_written(self, path: Path, content: Path) -> None:
        """Record that `path` is about to get the same content as the file `content`."""


class ProjectGate(Gate):
    """A gate with a ledger, which lists the files that it writes outside its private folders."""

    def __init__(self, root: Path, ledger_path: Path, private: Sequence[Path]) -> None:
        super().__init__([ledger_path, *private])
        self.one_offs: set[Path] = set()
        """Outputs that the command line asks for but the config does not. The ledger marks them."""
        self._root = root
        self._ledger_path = ledger_path
        self._lock = threading.Lock()

    @property
    def made(self) -> dict[Path, ledger.Entry]:
        with self._lock:
            return {self._path(name): entry for name, entry in self._entries.items()}

    def expect(self, path: Path) -> None:
        """Record that a tool is about to write a file. Call `adopt` after the tool has exited."""
        if not self._is_private(path):
            self._add_entry(path, ledger.BEING_WRITTEN)

    def forget(self, paths: Iterable[Path]) -> None:
        """Remove these paths from the ledger. The files stay on disk."""
        with self._lock:
            for path in paths:
                self._entries.pop(self._name(path), None)
            self._rewrite_ledger()

    @cached_property
    def _entries(self) -> dict[str, ledger.Entry]:
        entries = ledger.read(self._ledger_path)
        return {self._name(self._path(name)): entry for name, entry in entries.items()}

    def _entry(self, path: Path) -> ledger.Entry | None:
        return self._entries.get(self._name(path))

    def _record_written(self, path: Path, content: Path) -> None:
        if not self._is_private(path):
            self._add_entry(path, _content_digest(content))

    def _add_entry(self, path: Path, digest: str) -> None:
        name = self._name(path)
        entry = ledger.Entry(digest, is_one_off=path in self.one_offs)
        with self._lock:
            if self._is_ledger_bloated():  # A generator that always runs adds lines in every run.
                self._rewrite_ledger()
            if self._entries.get(name) != entry:
                with self.open(self._ledger_path, append=True) as stream:
                    stream.write(ledger.line(name, entry))
                self._entries[name] = entry.after(self._entries.get(name))

    def _rewrite_ledger(self) -> None:
        """Write the ledger again, with one line for each file. The caller must hold the lock."""
        lines = [ledger.line(name, entry) for name, entry in self._entries.items()]
        with suppress(OSError):  # The disk may be full. An extra entry does no harm.
            self.write(self._ledger_path, "".join(lines))

    def _is_ledger_bloated(self) -> bool:
        size = self._ledger_path.stat().st_size if self._ledger_path.exists() else 0
        return size > _MAX_LEDGER_BYTES_PER_ENTRY * (len(self._entries) + 10)

    def _name(self, path: Path) -> str:
        """Return a path's name in the ledger. It is relative, in case the project is copied."""
        return os.path.relpath(path, self._root)

    def _path(self, name: str) -> Path:
        return Path(os.path.normpath(self._root / name))


def _as_output(target: OutputOrPath) -> Output:
    if isinstance(target, Output):
        return target
    return Output(target)


def _backup_paths(path: Path, first_number: int) -> Iterator[Path]:
    """Yield NAME.backup, and then NAME.backup-N for each N from `first_number`."""
    yield path.with_name(f"{path.name}.backup")
    for number in itertools.count(first_number):
        yield path.with_name(f"{path.name}.backup-{number}")


def _content_digest(path: Path) -> str:
    """Return the digest of a file's content, or of a symlink's target path."""
    if path.is_symlink():
        return digest_of(["link", str(path.readlink())])
    return hash_file(path)


def _resolve_parent(path: Path) -> Path:
    """Resolve the symlinks in a path's parent folders, but not in its last component."""
    return Path(os.path.realpath(path.parent), path.name)
