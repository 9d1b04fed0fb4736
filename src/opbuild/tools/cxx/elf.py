"""Reading shared libraries and object files, without loading them."""

import os
import re
import struct
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

from opbuild.engine.api import Command, Run, World
from opbuild.model.facts import Elf

T = TypeVar("T")
_SHARED_OBJECT = 3
_KINDS = {1: "an object file", 2: "an executable", 4: "a core dump"}
_MACHINES = {3: "x86", 21: "ppc64", 22: "s390", 40: "arm", 62: "x86-64", 183: "aarch64"}
# Layouts for a 64-bit, little-endian file. Fields that are not needed are skipped.
_HEADER = struct.Struct("<4xB11xHH12xQQ6xHHHH2x")  # The fields of _Header.
_SEGMENT = struct.Struct("<8xQ16xQ")  # p_offset, p_filesz
_SYMBOL = struct.Struct("<IBxH16x")  # st_name, st_info, st_shndx
_LOCAL_BINDING, _GLOBAL_BINDING = 0, 1
# The sections in which compilers and linkers record their names and versions.
_TOOL_SECTIONS = (".comment", ".note.gnu.gold-version")
_VERSION_INDEX = struct.Struct("<H")
_ISA_LEVELS = {8: "x86-64-v4", 4: "x86-64-v3", 2: "x86-64-v2"}  # By their bit in an ISA note.
_LINKER_PREFIXES = ("Linker: ", "mold ", "gold ")


class _Header(NamedTuple):
    """The ELF header fields that give a file's type, architecture and minimum length."""

    word_size: int
    kind: int
    machine: int
    segments_offset: int
    sections_offset: int
    segment_size: int
    segment_count: int
    section_size: int
    section_count: int


class ObjectSymbols(NamedTuple):
    """The global symbols that an object file needs, and the ones that it defines."""

    undefined: frozenset[str]
    defined: frozenset[str]
    strong: frozenset[str]
    """The defined symbols that are not weak. Defining one twice in a library is a link error."""


def defect(path: Path) -> str | None:
    """Return why this machine cannot load a file, or None if the ELF headers look correct.

    The text, such as "is empty", completes a sentence that begins with the file's name.
    """
    if path.is_dir():
        return "is a folder"
    if not path.is_file():
        return "does not exist"
    with path.open("rb") as stream:
        start = stream.read(_HEADER.size)
        if not start:
            return "is empty"
        if start.startswith(b"!<arch>"):
            return "is a static archive"
        if not start.startswith(b"\x7fELF"):
            return "is not an ELF file"
        if len(start) < _HEADER.size:
            return "is truncated"
        return _header_defect(_Header(*_HEADER.unpack(start)), stream)


def _header_defect(header: _Header, stream: BinaryIO) -> str | None:
    with Path(sys.executable).open("rb") as python:
        native = _Header(*_HEADER.unpack(python.read(_HEADER.size)))
    if (header.word_size, header.machine) != (native.word_size, native.machine):
        return (
            f"is built for the {_architecture(header)} architecture, "
            f"and this machine is {_architecture(native)}"
        )
    if header.kind != _SHARED_OBJECT:
        return f"is {_KINDS.get(header.kind, 'not a shared object')}"
    if _is_truncated(header, stream):
        return "is truncated"
    return None


def _architecture(header: _Header) -> str:
    return _MACHINES.get(header.machine, f"machine {header.machine}")


def _is_truncated(header: _Header, stream: BinaryIO) -> bool:
    """Return whether a header table or a segment extends past the end of the file."""
    file_size = os.fstat(stream.fileno()).st_size
    segments_end = header.segments_offset + header.segment_size * header.segment_count
    sections_end = header.sections_offset + header.section_size * header.section_count
    if max(segments_end, sections_end) > file_size:
        return True
    stream.seek(header.segments_offset)
    for _ in range(header.segment_count):
        entry = stream.read(header.segment_size).ljust(_SEGMENT.size, b"\0")
        offset, size = _SEGMENT.unpack_from(entry)
        if offset + size > file_size:
            return True
    return False


def import_reader_early() -> None:
    """Import pyelftools in advance. The import takes longer than reading a library."""
    import_module("elftools.elf.elffile")


def read(path: Path) -> Elf:
    """Return a library's dynamic section and symbols, or an empty `Elf` if it is unreadable."""
    return _try_reading(_dynamic_interface, path) or Elf()


def needed(path: Path) -> list[str]:
    """Return the shared libraries that a library names. Faster than `read`, for a large library."""
    return _try_reading(_needed, path) or []


def run_path(path: Path) -> list[str]:
    """Return the folders that a library names for its dependencies. They may have $ORIGIN."""
    return _try_reading(_run_path, path) or []


def imports_by_version(path: Path) -> dict[str, list[str]]:
    """Return the symbol versions that a library needs, each with its imports of that version."""
    return _try_reading(_imports_by_version, path) or {}


def isa_level(path: Path) -> str | None:
    """Return the level that a library's ISA note requires, if it is above the x86-64 baseline."""
    bits = _try_reading(_needed_isa_bits, path) or 0
    return next((level for bit, level in _ISA_LEVELS.items() if bits & bit), None)


def _try_reading(reader: Callable[[Any], T], path: Path) -> T | None:
    """Call `reader` with the file as an `ELFFile`. Return None if the file cannot be parsed."""
    # pyelftools is slow to import, and a no-op run does not need it.
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        with path.open("rb") as stream:
            return reader(ELFFile(stream))
    except (ELFError, OSError, ValueError, struct.error):
        return None


def object_symbols(path: Path) -> ObjectSymbols:
    """Return the symbols of a newly compiled object file. The file is assumed to be valid."""
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as stream:
        return _symbols(ELFFile(stream), "SHT_SYMTAB")


def undefined_in_object(path: Path) -> frozenset[str]:
    """Return the symbols that an object file needs. Empty if the file is absent, or is bitcode."""
    return _try_reading(lambda file: _symbols(file, "SHT_SYMTAB").undefined, path) or frozenset()


def has_initialiser(path: Path) -> bool:
    """Return whether an object file has code that runs when its library is loaded."""
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as stream:
        return any(True for _ in ELFFile(stream).iter_sections("SHT_INIT_ARRAY"))


def build_tools(path: Path) -> dict[str, str]:
    """Return the "compiler" and "linker" recorded in a library, or {} if none is recorded."""
    compilers = []
    linkers = []
    for name in _tool_names(path):
        if name.startswith(_LINKER_PREFIXES):
            linkers.append(name.removeprefix("Linker: "))
        else:
            compilers.append(name)
    if not (compilers or linkers):
        return {}
    # GNU ld is the only linker that does not record its name.
    return {"compiler": "; ".join(compilers), "linker": linkers[0] if linkers else "GNU ld"}


def section_data(path: Path, names: Sequence[str]) -> list[bytes]:
    """Return the contents of the named sections that a file has. Empty if it is unreadable."""

    def read_sections(file: Any) -> list[bytes]:
        return [section.data() for section in map(file.get_section_by_name, names) if section]

    return _try_reading(read_sections, path) or []


def _tool_names(path: Path) -> list[str]:
    """Return the tool names and versions recorded in a library, without duplicates."""
    data = b"\0".join(section_data(path, _TOOL_SECTIONS))
    printable_runs = re.findall(r"[ -~]{6,}", data.decode("latin-1"))
    return list(dict.fromkeys(printable_runs))


def _needed(file: Any) -> list[str]:
    names = []
    for section in file.iter_sections("SHT_DYNAMIC"):
        names += [tag.needed for tag in section.iter_tags("DT_NEEDED")]
    return names


def _run_path(file: Any) -> list[str]:
    lists = []
    for section in file.iter_sections("SHT_DYNAMIC"):
        lists += [tag.rpath for tag in section.iter_tags("DT_RPATH")]
        lists += [tag.runpath for tag in section.iter_tags("DT_RUNPATH")]
    return [folder for text in lists for folder in text.split(":")]


def _imports_by_version(file: Any) -> dict[str, list[str]]:
    version_at = {}
    for section in file.iter_sections("SHT_GNU_verneed"):
        for _, versions in section.iter_versions():
            version_at.update({version["vna_other"]: version.name for version in versions})
    imports: dict[str, list[str]] = {version: [] for version in version_at.values()}
    for section in file.iter_sections("SHT_GNU_versym"):
        table = file.get_section(section["sh_link"])
        for number, (index,) in enumerate(_VERSION_INDEX.iter_unpack(section.data())):
            if index in version_at:
                imports[version_at[index]].append(table.get_symbol(number).name)
    return imports


def _needed_isa_bits(file: Any) -> int:
    bits = 0
    for section in file.iter_sections("SHT_NOTE"):
        for note in section.iter_notes():
            if note["n_type"] == "NT_GNU_PROPERTY_TYPE_0" and note["n_name"] == "GNU":
                for entry in note["n_desc"]:
                    if entry.pr_type == "GNU_PROPERTY_X86_ISA_1_NEEDED":
                        bits |= entry.pr_data
    return bits


def _dynamic_interface(file: Any) -> Elf:
    imports, exports, _ = _symbols(file, "SHT_DYNSYM")
    versions_needed = {}
    for section in file.iter_sections("SHT_GNU_verneed"):
        for library, versions in section.iter_versions():
            versions_needed[library.name] = tuple(version.name for version in versions)
    versions_defined = []
    for section in file.iter_sections("SHT_GNU_verdef"):
        for _, names in section.iter_versions():
            versions_defined.append(next(names).name)
    return Elf(
        needed=tuple(_needed(file)),
        imports=imports,
        exports=exports,
        versions_needed=versions_needed,
        versions_defined=tuple(versions_defined),
    )


def _symbols(file: Any, table_type: str) -> ObjectSymbols:
    undefined, defined, strong = set(), set(), set()
    for table in file.iter_sections(table_type):
        # Unpack the table directly. pyelftools takes many seconds for TensorFlow's symbols.
        names = file.get_section(table["sh_link"]).data()
        for offset, info, defining_section in _SYMBOL.iter_unpack(table.data()):
            name = names[offset : names.index(0, offset)].decode(errors="replace")
            binding = info >> 4
            if defining_section and binding != _LOCAL_BINDING:
                defined.add(name)
            if binding == _GLOBAL_BINDING and defining_section:
                strong.add(name)
            elif binding == _GLOBAL_BINDING:
                undefined.add(name)
    return ObjectSymbols(frozenset(undefined), frozenset(defined), frozenset(strong))


def dependencies(
    path: Path, folders: Sequence[Path], world: World, run: Run
) -> dict[str, Path | None]:
    """Run `ldd`, and map each required library to its path, or to None if it is not found."""
    search = [str(folder) for folder in folders]
    if inherited := world.variable("LD_LIBRARY_PATH"):
        search.append(inherited)
    env = {"LD_LIBRARY_PATH": ":".join(search), "LC_ALL": "C"}
    done = run(Command(["ldd", path], env=env, timeout=60))

    found: dict[str, Path | None] = {}
    for line in done.output.splitlines():
        if not line.startswith("\t"):
            continue
        # "NAME => PATH (ADDRESS)", "NAME => not found", or "PATH (ADDRESS)".
        without_address = line.strip().rsplit(" (0x", 1)[0]
        name, arrow, place = without_address.partition(" => ")
        if place == "not found":
            found[name] = None
        elif arrow or "/" in name:
            found[name] = Path(place or name)
    return found
