"""Atomic writes and plain removals.

These functions do not check who owns a file. Use them only in places that cannot contain a user's
files, such as a temporary folder. Everywhere else, use the gate.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

TEMPORARY_SUFFIX = ".opbuild-tmp"
"""A file or folder with this suffix belongs to opbuild, wherever it is."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the `with` block succeeds.

    A reader sees the old content or the new content, never half a file. A rename is also safe for a
    process that has the old file mapped, which would crash if the file were overwritten.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{os.urandom(6).hex()}{TEMPORARY_SUFFIX}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write(path: Path, content: str | bytes, mode: int | None = None) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(os.fsencode(content))
        if mode is not None:
            temporary.chmod(mode)


def copy(source: Path, path: Path, mode: int = 0o644) -> None:
    with replacing(path) as temporary:
        shutil.copyfile(source, temporary)
        temporary.chmod(mode)


def link(path: Path, destination: Path) -> None:
    with replacing(path) as temporary:
        temporary.symlink_to(destination)


def remove(path: Path) -> None:
    """Remove a file, a symlink or a whole folder, if it exists. A symlink is not followed."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):  # It is not empty, is a link or a mount, or does not exist.
        folder.rmdir()


def remove_temporary_files(folder: Path) -> None:
    """Remove the temporary files and folders that a killed run left in a folder."""
    for path in folder.glob(f"*{TEMPORARY_SUFFIX}"):
        remove(path)


@contextmanager
def scratch(parent: Path | None = None) -> Iterator[Path]:
    """Yield a new, empty folder in `parent` (default: $TMPDIR), and remove it afterwards."""
    if parent:
        parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(TEMPORARY_SUFFIX, dir=parent) as folder:
        yield Path(folder)
