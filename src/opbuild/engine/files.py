"""Reading files. To write files, use the modules `disk` and `gate`."""

import codecs
import json
import os
import stat
import zlib
from pathlib import Path
from typing import Any


def read_text(path: Path) -> str:
    """Return a file's text without a byte order mark, or "" if it is not a regular file."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            return ""
        return os.fsdecode(path.read_bytes().removeprefix(codecs.BOM_UTF8))
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return ""


def decode(data: bytes, errors: str = "strict") -> str:
    """Decode a config or a patch. Its first character is ASCII, which reveals the encoding."""
    return data.decode(json.detect_encoding(data), errors)


def checked(data: object) -> bytes:
    """Serialise data as JSON, preceded by a line with the checksum of the JSON."""
    body = json.dumps(data).encode()
    return b"%08x\n%s" % (zlib.crc32(body), body)


def read_checked(path: Path) -> Any:
    """Read a file whose content came from `checked`. Return None if it is missing or damaged."""
    try:
        checksum, _, body = path.read_bytes().partition(b"\n")
        if int(checksum, 16) != zlib.crc32(body):
            return None
        return json.loads(body)
    except (OSError, ValueError):
        return None


def can_write(path: Path) -> bool:
    """Return whether this process can write in a folder, or can create it if it does not exist."""
    nearest = next(place for place in (path, *path.parents) if place.exists())
    return os.access(nearest, os.W_OK)
