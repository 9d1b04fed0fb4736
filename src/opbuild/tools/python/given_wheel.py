"""Reading a wheel that anybody may have made: its metadata, its tags and its files."""

import json
import re
import zipfile
from contextlib import suppress
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from opbuild.engine import typed_json
from opbuild.model import Interpreter
from opbuild.model.build_record import MANIFEST, Manifest, ShippedLibrary
from opbuild.model.deployment import WheelInfo
from opbuild.tools import archives

# packaging's parse_wheel_filename accepts a renamed download, such as "a-1-py3-none-any (1).whl".
_FILE_NAME = re.compile(r"[\w.]+-[\w.!+]+(?:-\d[\w.]*)?-([\w.]+-[\w.]+-[\w.]+)\.whl")
_TAG = re.compile(r"[\w.]+-[\w.]+-[\w.]+")
# pip installs the files of these folders beside the wheel's other packages.
_LIBRARY_FOLDER = re.compile(r"^[^/]+\.data/(purelib|platlib)/(?=.)")


def read(path: Path) -> WheelInfo:
    """Describe a wheel without unpacking it. Raise ValueError if it is damaged."""
    with archives.open_zip(path) as archive:
        members = archive.namelist()
        folders = [match[1] for match in map(archives.WHEEL_MEMBER.fullmatch, members) if match]
        if len(folders) != 1:
            raise ValueError(f"it has {len(folders)} .dist-info folders with a WHEEL file")
        parser = BytesHeaderParser()
        metadata = parser.parsebytes(archives.read_metadata(archive, f"{folders[0]}/METADATA"))
        wheel = parser.parsebytes(archives.read_metadata(archive, f"{folders[0]}/WHEEL"))
        named = _FILE_NAME.fullmatch(path.name)
        stated = [named[1]] if named else [str(tag).strip() for tag in wheel.get_all("Tag", [])]
        parsed = [tag for text in stated if _TAG.fullmatch(text) for tag in tags.parse_tag(text)]
        if not parsed:
            raise ValueError("it has no tag")
        return WheelInfo(
            name=str(metadata.get("Name", "")),
            version=str(metadata.get("Version", "")),
            tags=tuple(sorted(map(str, parsed))),
            has_valid_name=bool(named),
            requires_python=str(metadata.get("Requires-Python", "")),
            requirements=tuple(map(str, metadata.get_all("Requires-Dist", []))),
            members=tuple(members),
            unpacked_size=sum(member.file_size for member in archive.infolist()),
            builds=_builds(archive, f"{folders[0]}/{MANIFEST}"),
        )


def _builds(archive: zipfile.ZipFile, manifest: str) -> tuple[ShippedLibrary, ...]:
    with suppress(ValueError):  # The manifest is absent, or has a newer format.
        data = json.loads(archives.read_metadata(archive, manifest))
        return typed_json.from_json(Manifest, data).libraries
    return ()


def unpack(path: Path, folder: Path) -> None:
    """Lay out a wheel's files as in site-packages. Raise ValueError if the wheel is damaged."""
    with archives.open_zip(path) as archive:
        for member in archive.infolist():
            member.filename = _LIBRARY_FOLDER.sub("", member.filename)
            try:
                archive.extract(member, folder)
            except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
                message = f"{member.filename} needs one path as a file and a folder"
                raise ValueError(message) from error


def platforms() -> list[str]:
    """Return the platform tags that pip accepts on this machine."""
    return ["any", *tags.platform_tags()]


def python_tags(python: Interpreter) -> set[str]:
    """Return each "PYTHON-ABI" pair of tags that pip accepts for a Python."""
    version = python.version[:2]
    name = f"cp{version[0]}{version[1]}"
    flags = "t" if python.is_free_threaded else "m" if version < (3, 8) else ""
    accepted = [
        *tags.cpython_tags(version, [name + flags], ["any"]),
        *tags.compatible_tags(version, name, ["any"]),
    ]
    return {f"{tag.interpreter}-{tag.abi}" for tag in accepted}


def allows_python(wheel: WheelInfo, python: Interpreter) -> bool:
    try:
        return SpecifierSet(wheel.requires_python).contains(python.full_version)
    except InvalidSpecifier:  # pip ignores such a value too.
        return True
