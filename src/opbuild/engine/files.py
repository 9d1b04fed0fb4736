"""Reading files. `disk` and `gate` write them."""

import json
import os
import stat
import zlib
from pathlib import Path
from typing import Any


def read_text(path: Path) -> str:
    """Return a file's text, or nothing where there is no such file. A named pipe is none."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            return ""
        return os.fsdecode(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return ""


def checked(data: object) -> bytes:
    """Return data as JSON, after a line with its checksum."""
    body = json.dumps(data).encode()
    return b"%08x\n%s" % (zlib.crc32(body), body)


def read_checked(path: Path) -> Any:
    """Return the data in a file that `checked` gave; None where it is missing or damaged."""
    try:
        checksum, _, body = path.read_bytes().partition(b"\n")
        if int(checksum, 16) != zlib.crc32(body):
            return None
        return json.loads(body)
    except (OSError, ValueError):
        return None


def can_write(path: Path) -> bool:
    """Return whether this process could write in a folder, making it first if need be."""
    nearest = next(place for place in (path, *path.parents) if place.exists())
    return os.access(nearest, os.W_OK)
