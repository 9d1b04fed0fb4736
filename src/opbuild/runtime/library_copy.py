"""Loading a new build while the old build is loaded, by using a copy with edited symbols."""

import ctypes
import os
import struct
import tempfile
from contextlib import suppress
from typing import Any, Iterator, List, Tuple

import tensorflow as tf

from .kernel_registry import BUILD_SYMBOL, tensorflow_library

# The fields of a 64-bit, little-endian ELF file that this module uses.
SECTION_TABLE = struct.Struct("<40xQ12xH")  # e_shoff, e_shnum
SECTION = struct.Struct("<4xI16xQQI20x")  # sh_type, sh_offset, sh_size, sh_link
SYMBOL = struct.Struct("<IBBHQQ")  # st_name, st_info, st_other, st_shndx, st_value, st_size
INFO_OFFSET = 4
SHT_DYNSYM = 11
SHN_ABS = 0xFFF1
STB_GLOBAL, STB_WEAK, STB_GNU_UNIQUE = 1, 2, 10
STT_FUNC = 2
STV_HIDDEN = 2


def load_copy(content: bytes, folder: str, builder: Any, dependencies: List[str]) -> Any:
    """Load a library that registers its kernels through `builder`. Return its Python wrappers."""
    image = bytearray(content)
    redirect_import(image, BUILD_SYMBOL, ctypes.addressof(ctypes.c_char.from_buffer(builder)))
    separate_statics(image, [tensorflow_library(), *loaded_libraries(dependencies)])

    # Put the copy in the library's folder, so that $ORIGIN stays the same.
    place = folder if os.access(folder, os.W_OK) else None
    with tempfile.NamedTemporaryFile(prefix=".", suffix=".opbuild-tmp", dir=place) as copy:
        copy.write(image)
        copy.flush()
        return tf.load_op_library(copy.name)


def redirect_import(image: bytearray, name: str, address: int) -> None:
    """Patch a library so that calls to the imported function `name` go to `address` instead."""
    for position, symbol_name in dynamic_symbols(image):
        if symbol_name == name:
            name_offset = SYMBOL.unpack_from(image, position)[0]
            info = STB_GLOBAL << 4 | STT_FUNC
            SYMBOL.pack_into(image, position, name_offset, info, STV_HIDDEN, SHN_ABS, address, 0)


def separate_statics(image: bytearray, others: List[ctypes.CDLL]) -> None:
    """Give a library its own copies of the static variables in inline functions and templates.

    g++ marks these variables as unique in the process, so they would keep the first build's values.
    A variable that one of `others` defines stays shared, because its address may identify a type.
    """
    for position, name in dynamic_symbols(image):
        binding, kind = divmod(image[position + INFO_OFFSET], 16)
        if binding == STB_GNU_UNIQUE and not any(hasattr(other, name) for other in others):
            image[position + INFO_OFFSET] = STB_WEAK << 4 | kind


def dynamic_symbols(image: bytearray) -> Iterator[Tuple[int, str]]:
    """Yield the position and the name of each entry in a library's dynamic symbol table."""
    table, count = SECTION_TABLE.unpack_from(image)
    sections = [SECTION.unpack_from(image, table + index * SECTION.size) for index in range(count)]
    for kind, offset, size, link in sections:
        if kind != SHT_DYNSYM:
            continue
        _, names, _, _ = sections[link]
        for position in range(offset, offset + size, SYMBOL.size):
            start = names + SYMBOL.unpack_from(image, position)[0]
            yield position, image[start : image.index(0, start)].decode(errors="replace")


def loaded_libraries(names: List[str]) -> List[ctypes.CDLL]:
    """Return a handle for each of these libraries that the process has loaded."""
    handles = []
    for name in names:
        with suppress(OSError):
            handles.append(ctypes.CDLL(name, os.RTLD_NOLOAD))
    return handles
