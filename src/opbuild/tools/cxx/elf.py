"""Reading shared libraries without loading them."""

import ctypes
import os
import re
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

from opbuild.engine.process import Command, Run
from opbuild.model.facts import Elf

_SHARED_OBJECT = 3
_KINDS = {1: "an object file", 2: "an executable", 4: "a core dump"}
_MACHINES = {3: "x86", 21: "ppc64", 22: "s390", 40: "arm", 62: "x86-64", 183: "aarch64"}
_HEADER = struct.Struct("<4sB11xHH12xQQ6xHHHH2x")
_SEGMENT = struct.Struct("<8xQ16xQ")
_SYMBOL = struct.Struct("<IBxH16x")
_GLOBAL = 1
_SIGNED_SECTIONS = (".comment", ".note.gnu.gold-version")


def defect(path: Path) -> str | None:
    """Why this machine's loader cannot take the file, if its headers show that."""
    if not path.is_file():
        return "is a folder" if path.is_dir() else "does not exist"
    with path.open("rb") as stream, Path(sys.executable).open("rb") as native:
        head = stream.read(_HEADER.size)
        if head.startswith(b"!<arch>"):
            return "is a static archive"
        if not head.startswith(b"\x7fELF"):
            return "is not an ELF file" if head else "is empty"
        if len(head) < _HEADER.size:
            return "is cut short"
        _, bits, kind, machine, *_ = _HEADER.unpack(head)
        _, own_bits, _, own_machine, *_ = _HEADER.unpack(native.read(_HEADER.size))
        if (bits, machine) != (own_bits, own_machine):
            theirs, ours = (_MACHINES.get(m, f"machine {m}") for m in (machine, own_machine))
            return f"is built for the {theirs} architecture, and this machine is {ours}"
        if kind != _SHARED_OBJECT:
            return f"is {_KINDS.get(kind, 'not a shared object')}"
        return "is cut short" if _is_truncated(stream, head) else None


def _is_truncated(stream: BinaryIO, head: bytes) -> bool:
    *_, segments_at, sections_at, segment_size, segments, section_size, sections = _HEADER.unpack(
        head
    )
    size = os.fstat(stream.fileno()).st_size
    if max(segments_at + segment_size * segments, sections_at + section_size * sections) > size:
        return True
    stream.seek(segments_at)
    entries = (stream.read(segment_size).ljust(_SEGMENT.size, b"\0") for _ in range(segments))
    return any(sum(_SEGMENT.unpack_from(entry)) > size for entry in entries)


def read(path: Path) -> Elf:
    """The library's dynamic interface; an empty one where its tables cannot be read."""
    # pyelftools is slow to import, and only a failure needs it.
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        with path.open("rb") as stream:
            return _read(ELFFile(stream))
    except (ELFError, OSError, ValueError, struct.error):
        return Elf()


def makers(path: Path) -> dict[str, str]:
    """The compiler and the linker, as they signed the library. GNU ld alone does not."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        with path.open("rb") as stream:
            sections = map(ELFFile(stream).get_section_by_name, _SIGNED_SECTIONS)
            data = b"\0".join(section.data() for section in sections if section)
    except (ELFError, OSError, ValueError, struct.error):
        return {}
    signatures = dict.fromkeys(re.findall(r"[ -~]{6,}", data.decode("latin-1")))
    linkers = [each for each in signatures if re.match("Linker: |mold |gold ", each)]
    found = {
        "compiler": "; ".join(each for each in signatures if each not in linkers),
        "linker": linkers[0].removeprefix("Linker: ") if linkers else "GNU ld",
    }
    return found if signatures else {}


def _read(file: Any) -> Elf:
    def entries(kind: str, method: str) -> Iterator[Any]:
        for section in file.iter_sections(kind):
            yield from getattr(section, method)()

    imports, exports = set(), set()
    for table in file.iter_sections("SHT_DYNSYM"):
        # Unpacked here: pyelftools takes many seconds over TensorFlow's symbols.
        names = file.get_section(table["sh_link"]).data()
        for offset, info, section in _SYMBOL.iter_unpack(table.data()):
            name = names[offset : names.index(0, offset)].decode(errors="replace")
            if section:
                exports.add(name)
            elif info >> 4 == _GLOBAL:
                imports.add(name)
    tags = entries("SHT_DYNAMIC", "iter_tags")
    return Elf(
        needed=tuple(tag.needed for tag in tags if tag["d_tag"] == "DT_NEEDED"),
        imports=frozenset(imports),
        exports=frozenset(exports),
        versions_needed={
            owner.name: tuple(version.name for version in versions)
            for owner, versions in entries("SHT_GNU_verneed", "iter_versions")
        },
        versions_defined=tuple(
            next(names).name for _, names in entries("SHT_GNU_verdef", "iter_versions")
        ),
    )


def dependencies(path: Path, folders: Sequence[Path], run: Run) -> dict[str, Path | None]:
    """Each library that the loader would bring in, with where it finds it."""
    search = ":".join([*map(str, folders), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])])
    done = run(Command(["ldd", path], env={"LD_LIBRARY_PATH": search, "LC_ALL": "C"}, timeout=60))
    found: dict[str, Path | None] = {}
    for line in done.output.splitlines():
        name, arrow, place = line.strip().rsplit(" (0x", 1)[0].partition(" => ")
        if line.startswith("\t") and (arrow or "/" in name):
            found[name] = None if place == "not found" else Path(place or name)
    return found


def demangle(symbol: str) -> str:
    return _demangler()(symbol) if symbol.startswith("_Z") else symbol


@cache
def _demangler() -> Callable[[str], str]:
    try:
        function, free = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"], ctypes.CDLL(None).free
    except (OSError, AttributeError):
        return str
    function.restype = ctypes.c_void_p

    def call(symbol: str) -> str:
        if not (address := function(symbol.encode(), None, None, None)):
            return symbol
        text = ctypes.string_at(address).decode(errors="replace")
        free(ctypes.c_void_p(address))
        return text

    return call
