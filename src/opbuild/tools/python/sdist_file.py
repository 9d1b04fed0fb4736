"""Reading and writing an sdist: a .tar.gz file whose bytes depend only on its files."""

import gzip
import io
import re
import tarfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine import disk

METADATA = "PKG-INFO"
_SIGNATURE = {"comment": "Made by opbuild"}
_VARYING_FIELDS = ("Provides-Extra", "Requires-Dist")


@dataclass(frozen=True)
class Member:
    content: bytes
    is_executable: bool = False

    @classmethod
    def of(cls, path: Path) -> "Member":
        """Read a file. A symlink gives its target's content, as it may lead out of the archive."""
        return cls(path.read_bytes(), bool(path.stat().st_mode & 0o100))


@dataclass
class Sdist:
    top: str
    """The archive's only folder, NAME-VERSION."""
    members: dict[str, Member | None]
    """The files by their paths below `top`. A link has no member."""

    @classmethod
    def read(cls, path: Path) -> "Sdist":
        members: dict[str, Member | None] = {}
        with tarfile.open(path) as archive:
            for entry in (each for each in archive if not each.isdir()):
                stream = archive.extractfile(entry) if entry.isfile() else None
                member = Member(stream.read(), bool(entry.mode & 0o100)) if stream else None
                members["/".join(Path(entry.name).parts[1:])] = member
        return cls(path.name.removesuffix(".tar.gz"), members)

    @property
    def file_name(self) -> str:
        return f"{self.top}.tar.gz"

    @property
    def files(self) -> dict[str, Member]:
        return {name: member for name, member in sorted(self.members.items()) if member}

    def write(self, path: Path, seconds: int) -> None:
        """Write the archive with no owners, in sorted order, and with each file dated `seconds`."""
        with (
            disk.replacing(path) as temporary,
            temporary.open("wb") as raw,
            gzip.GzipFile("", "wb", fileobj=raw, mtime=0) as stream,
            tarfile.TarFile("", "w", stream, tarfile.PAX_FORMAT, pax_headers=_SIGNATURE) as archive,
        ):
            for name, member in self.files.items():
                entry = tarfile.TarInfo(f"{self.top}/{name}")
                entry.size, entry.mtime = len(member.content), seconds
                entry.mode = 0o755 if member.is_executable else 0o644
                archive.addfile(entry, io.BytesIO(member.content))

    def unpack(self, folder: Path) -> Path:
        for name, member in self.files.items():
            mode = 0o755 if member.is_executable else 0o644
            disk.write(folder / self.top / name, member.content, mode)
        return folder / self.top


def is_ours(path: Path) -> bool:
    """Return whether opbuild wrote an sdist. An archive that was packed again has no signature."""
    try:
        with tarfile.open(path, "r:gz") as archive:
            return archive.pax_headers == _SIGNATURE
    except (OSError, EOFError, tarfile.TarError, zlib.error):
        return False


def with_dynamic_requirements(metadata: bytes, of_wheel: bytes | None = None) -> bytes:
    """Mark the extras and requirements as Dynamic (PEP 643), and give them the wheel's values.

    They name TensorFlow, so they depend on the TensorFlow that a wheel is built for.
    """
    headers, description = _split(metadata)
    if of_wheel is not None:
        headers = [line for line in headers if line not in _fields(headers, _VARYING_FIELDS)]
        headers += _fields(_split(of_wheel)[0], _VARYING_FIELDS)
    marked = {line.lower() for line in _fields(headers, ["Dynamic"])}
    marks = [f"Dynamic: {name}".encode() for name in _VARYING_FIELDS]
    headers += [line for line in marks if line.lower() not in marked]
    # Version 2.2 introduced Dynamic.
    older = re.compile(rb"Metadata-Version: (1\.\d|2\.[01])")
    headers = [b"Metadata-Version: 2.2" if older.fullmatch(line) else line for line in headers]
    return b"\n".join([*headers, b"", description])


def requirements(files: Mapping[str, Member]) -> list[str]:
    headers = _split(files[METADATA].content)[0] if METADATA in files else []
    lines = _fields(headers, ["Requires-Dist"])
    return [line.partition(b":")[2].strip().decode(errors="replace") for line in lines]


def _split(metadata: bytes) -> tuple[list[bytes], bytes]:
    """Return the headers, each with its continuation lines, and the description."""
    headers, _, description = metadata.partition(b"\n\n")
    return re.split(rb"\n(?![ \t])", headers.rstrip(b"\n")), description


def _fields(headers: Iterable[bytes], names: Iterable[str]) -> list[bytes]:
    prefixes = tuple(f"{name.lower()}:".encode() for name in names)
    return [line for line in headers if line.lower().startswith(prefixes)]
