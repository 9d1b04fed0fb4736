"""Reading a zip file that may be damaged, or may unpack to far more than its size."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

LARGEST_TEXT = 64 << 20
WHEEL_MEMBER = re.compile(r"([^/]+\.dist-info)/WHEEL")
"""Matches the member that makes a zip file a wheel. The group is the .dist-info folder."""
# zipfile raises RuntimeError for an encrypted member, or for an unknown kind of compression.
DAMAGE_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)


@contextmanager
def open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open a zip file. Raise ValueError if it proves to be damaged, now or while it is read."""
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except DAMAGE_ERRORS as error:
        raise ValueError(str(error) or "the file ends too early") from error


def read_metadata(archive: zipfile.ZipFile, member: str) -> bytes:
    """Return a small member's bytes. Raise ValueError if the member is absent or too large."""
    if member not in archive.namelist():
        raise ValueError(f"it has no {member}")
    size = archive.getinfo(member).file_size
    if size > LARGEST_TEXT:
        raise ValueError(f"its {member} unpacks to {size >> 20} MiB")
    with archive.open(member) as stream:
        return stream.read(LARGEST_TEXT)
