"""Reading a wheel file."""

import re
import zipfile
from pathlib import Path

_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")
_UNCONDITIONAL_REQUIREMENT = re.compile(r"^Requires-Dist: ([^;\r\n]+?)\s*$", re.MULTILINE)


def version(wheel: Path) -> str:
    """Return the version in a wheel's name."""
    return wheel.name.split("-")[1]


def contents(wheel: Path) -> dict[str, tuple[int, int]]:
    """Return the size and checksum of each member; nothing for a file that is not a wheel."""
    if not zipfile.is_zipfile(wheel) or wheel.name.count("-") < 4:
        return {}
    with zipfile.ZipFile(wheel) as archive:
        return {member.filename: (member.file_size, member.CRC) for member in archive.infolist()}


def extract(wheel: Path, member: str, folder: Path) -> Path:
    with zipfile.ZipFile(wheel) as archive:
        return Path(archive.extract(member, folder))


def requirements(wheel: Path) -> list[str]:
    """Return the requirements that hold on every platform, and without extras."""
    found = []
    with zipfile.ZipFile(wheel) as archive:
        for name in filter(_METADATA.fullmatch, archive.namelist()):
            found += _UNCONDITIONAL_REQUIREMENT.findall(archive.read(name).decode(errors="replace"))
    return found
