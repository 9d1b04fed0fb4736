"""Writing files so that a reader sees the old content or the new, never a part."""

import filecmp
import json
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

TEMPORARY_SUFFIX = ".opbuild-tmp"


@contextmanager
def replacing(path: Path, *, fixed_name: bool = False) -> Iterator[Path]:
    """Yield a temporary name beside `path`, and rename it into place on success.

    Renaming also spares a process that has the old file mapped, which an overwrite would crash.
    A `fixed_name` is for a tool that may write its output's name into it, and needs a lock.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    stem = path.name if fixed_name else os.urandom(6).hex()
    temporary = path.with_name(f".{stem}{TEMPORARY_SUFFIX}")
    try:
        temporary.unlink(missing_ok=True)
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write(path: Path, content: str | bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(os.fsencode(content))


def checked(data: object) -> bytes:
    """JSON, after a line with its checksum."""
    body = json.dumps(data).encode()
    return b"%08x\n%s" % (zlib.crc32(body), body)


def read_checked(path: Path) -> Any:
    """What `checked` wrote; None where the file is missing or damaged."""
    try:
        checksum, _, body = path.read_bytes().partition(b"\n")
        return json.loads(body) if int(checksum, 16) == zlib.crc32(body) else None
    except (OSError, ValueError):
        return None


def publish(source: Path, destination: Path, mode: int = 0o755) -> None:
    """Copy `source` into place. An identical file is left alone, for whoever has it loaded."""
    filecmp.clear_cache()
    if destination.is_file() and filecmp.cmp(source, destination, shallow=False):
        return
    with replacing(destination) as temporary:
        shutil.copyfile(source, temporary)
        temporary.chmod(mode)


def remove(path: Path) -> None:
    """Remove a file or a folder, if it is there. A link is removed, not followed."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def sweep(folder: Path) -> None:
    """Remove the temporary files that a killed run left in a folder."""
    for path in folder.glob(f".*{TEMPORARY_SUFFIX}"):
        path.unlink()


def remove_if_empty(folder: Path) -> None:
    if folder.is_dir() and not folder.is_symlink() and not any(folder.iterdir()):
        folder.rmdir()


def read_text(path: Path) -> str:
    """The file's text, or nothing where there is no such file."""
    try:
        return os.fsdecode(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return ""


def can_write(path: Path) -> bool:
    """Return whether this process could write in a folder, making it first if need be."""
    nearest = next(place for place in (path, *path.parents) if place.exists())
    return os.access(nearest, os.W_OK)
