"""Reading which GPUs a library has code for, from the fat binaries that CUDA compilers embed."""

import struct
from collections.abc import Iterator
from pathlib import Path

from opbuild.model.facts import GpuCode
from opbuild.tools.cxx import elf

_SECTIONS = (".nv_fatbin", "__nv_relfatbin")  # With -rdc=true, only the second has the PTX.
_MAGIC = b"\x50\xed\x55\xba"
_HEADER = struct.Struct("<6xHQ")  # The size of this header, and of the entries after it.
_ENTRY = struct.Struct("<H2xIQ12xI8xQ")  # Kind, header size, code size, capability, flags.
_PTX, _MACHINE_CODE = 1, 2
_SUFFIX_FLAGS = {"a": 1 << 20, "f": 1 << 21}


def gpu_code(library: Path) -> set[GpuCode]:
    """Return the kinds of GPU code in a library. Empty if there is none, or it is unreadable."""
    try:
        return {code for data in elf.section_data(library, _SECTIONS) for code in _entries(data)}
    except struct.error:
        return set()


def _entries(section: bytes) -> Iterator[GpuCode]:
    """Yield the entries of a section, which has one fat binary for each CUDA source."""
    position = 0
    while (start := section.find(_MAGIC, position)) >= 0:
        header_size, entries_size = _HEADER.unpack_from(section, start)
        position = start + max(header_size, _HEADER.size)
        end = position + entries_size
        while position < end:
            kind, header_size, code_size, capability, flags = _ENTRY.unpack_from(section, position)
            position += max(header_size, _ENTRY.size) + code_size
            if kind in (_PTX, _MACHINE_CODE):
                suffix = "".join(name for name, flag in _SUFFIX_FLAGS.items() if flags & flag)
                yield GpuCode(capability, is_ptx=kind == _PTX, suffix=suffix)
