"""The C++ classes of a shared library, read from its run-time type information."""

import struct
from pathlib import Path
from typing import Any

_RELOCATION = struct.Struct("<Q4xIq")  # r_offset, the symbol's index, r_addend
_SYMBOL = struct.Struct("<I20x")  # st_name
# A type_info object starts with a pointer into one of these vtables, then a pointer to its name.
_ONE_BASE = "_ZTVN10__cxxabiv120__si_class_type_infoE"
_SEVERAL_BASES = "_ZTVN10__cxxabiv121__vmi_class_type_infoE"
_NAME_OFFSET = 8
_ONLY_BASE_OFFSET = 16
_BASE_COUNT_OFFSET = 20
_BASE_LIST_OFFSET = 24
_BASE_ENTRY_SIZE = 16


def base_classes(path: Path) -> dict[str, list[str]]:
    """Map each derived class in a library to its direct base classes. Names are mangled.

    Return {} if the library has no type information, or cannot be parsed.
    """
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        with path.open("rb") as stream:
            return _Image(ELFFile(stream), path.read_bytes()).base_classes()
    except (ELFError, OSError, ValueError, IndexError, struct.error):
        return {}


class _Image:
    """Reads a library's data by virtual address, and resolves pointers as the loader would."""

    def __init__(self, file: Any, content: bytes) -> None:
        self._content = content
        self._segments = [segment.header for segment in file.iter_segments("PT_LOAD")]
        self._symbols: dict[int, str] = {}
        """Maps a pointer's address to the symbol that the pointer refers to."""
        self._targets: dict[int, int] = {}
        """Maps a pointer's address to the address it points to, for pointers without a symbol."""
        for section in file.iter_sections("SHT_RELA"):
            table = file.get_section(section["sh_link"])
            if table["sh_type"] == "SHT_DYNSYM":
                names = file.get_section(table["sh_link"]).data()
                self._add_relocations(section.data(), table.data(), names)

    def base_classes(self) -> dict[str, list[str]]:
        classes = {}
        for address, symbol in self._symbols.items():
            if symbol == _ONE_BASE:
                pointers = [address + _ONLY_BASE_OFFSET]
            elif symbol == _SEVERAL_BASES:
                count = self._number("<I", address + _BASE_COUNT_OFFSET)
                first = address + _BASE_LIST_OFFSET
                pointers = [first + index * _BASE_ENTRY_SIZE for index in range(count)]
            else:
                continue
            classes[self._class_name(address)] = list(map(self._base_name, pointers))
        return classes

    def _add_relocations(self, relocations: bytes, symbols: bytes, names: bytes) -> None:
        for address, index, addend in _RELOCATION.iter_unpack(relocations):
            if index:
                (start,) = _SYMBOL.unpack_from(symbols, index * _SYMBOL.size)
                self._symbols[address] = _string_at(names, start)
            else:
                self._targets[address] = addend

    def _base_name(self, pointer: int) -> str:
        if pointer in self._symbols:
            return self._symbols[pointer].removeprefix("_ZTI")
        return self._class_name(self._target(pointer))

    def _class_name(self, type_info: int) -> str:
        pointer = type_info + _NAME_OFFSET
        if pointer in self._symbols:
            return self._symbols[pointer].removeprefix("_ZTS")
        name = _string_at(self._content, self._position(self._target(pointer)))
        return name.removeprefix("*")  # g++ adds "*" to a class that is local to its file.

    def _target(self, pointer: int) -> int:
        """Return the address a pointer points to. Packed relocations store it in the pointer."""
        return self._targets.get(pointer) or self._number("<Q", pointer)

    def _number(self, layout: str, address: int) -> int:
        return int(struct.unpack_from(layout, self._content, self._position(address))[0])

    def _position(self, address: int) -> int:
        for segment in self._segments:
            if 0 <= address - segment.p_vaddr < segment.p_filesz:
                return int(address - segment.p_vaddr + segment.p_offset)
        raise ValueError(f"No segment holds the address {address}.")


def _string_at(data: bytes, start: int) -> str:
    return data[start : data.index(0, start)].decode(errors="replace")
