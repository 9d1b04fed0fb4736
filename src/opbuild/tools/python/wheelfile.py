"""Reading the wheels that opbuild builds and installs. `given_wheel` reads any other wheel."""

import re
import zipfile
from email.parser import BytesHeaderParser
from pathlib import Path
from typing import TYPE_CHECKING

from opbuild.tools import archives
from opbuild.tools.python import pip

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")


def version(wheel: Path) -> str:
    return wheel.name.split("-")[1]


def contents(wheel: Path) -> dict[str, tuple[int, int]]:
    """Map each file in a wheel to its size and CRC. Return {} unless it is a readable wheel."""
    if wheel.name.count("-") < 4:
        return {}
    try:
        with archives.open_zip(wheel) as archive:
            members = archive.infolist()
    except (OSError, ValueError):
        return {}
    return {member.filename: (member.file_size, member.CRC) for member in members}


def read(wheel: Path, member: str) -> bytes:
    """Return the content of a file in a wheel. Raise ValueError if it is damaged."""
    try:
        with archives.open_zip(wheel) as archive:
            return archive.read(member)
    except ValueError as error:
        raise ValueError(f"{member} in {wheel} is damaged") from error


def is_intact(wheel: Path) -> bool:
    """Return whether every file in a wheel is listed in its RECORD with the correct hash."""
    from wheel.wheelfile import WheelError, WheelFile  # Slow to import.

    try:
        with WheelFile(wheel) as archive:
            for member in archive.infolist():
                archive.read(member)  # This raises if the hash is wrong or missing.
    except (WheelError, *archives.DAMAGE_ERRORS):
        return False
    return True


def extract(wheel: Path, member: str, folder: Path) -> Path:
    with zipfile.ZipFile(wheel) as archive:
        return Path(archive.extract(member, folder))


def requirements(wheel: Path) -> list[str]:
    """Return a wheel's requirements, except those of extras. Markers are kept."""
    return [str(each) for each in _all_requirements(wheel) if not pip.needs_an_extra(each)]


def real_package(wheel: Path) -> str | None:
    """Return the real package behind a placeholder wheel: a dependency with the same version.

    On aarch64 some releases of `tensorflow` are empty, and require `tensorflow-cpu-aws`.
    """
    if not contents(wheel):
        return None
    for required in _all_requirements(wheel):
        applies = not required.marker or required.marker.evaluate({"extra": ""})
        if applies and str(required.specifier) == f"=={version(wheel)}":
            return f"{required.name}{required.specifier}"
    return None


def _all_requirements(wheel: Path) -> "list[Requirement]":
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if _METADATA.fullmatch(name)]
        headers = BytesHeaderParser().parsebytes(b"".join(map(archive.read, names)))
    return list(filter(None, map(pip.parse_pep_508, headers.get_all("Requires-Dist", []))))
