"""Lists every op that a library defines: attempted.py RESULT FRAMEWORK LIBRARY.

TensorFlow silently drops a library's op when it has one of that name. Its own ops live outside
the framework library, so with the framework alone loaded, nothing is dropped.
"""

import ctypes
import json
import os
import sys
from typing import Iterator, List, Tuple

# tensorflow::LoadDynamicLibrary(const char* path, void** handle, const void** ops, size_t* size)
LOAD = "_ZN10tensorflow18LoadDynamicLibraryEPKcPPvPPKvPm"
UNTOUCHED = 2**64 - 1


def varint(data: bytes, at: int) -> Tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def leading_fields(message: bytes) -> Iterator[bytes]:
    """The values of a protocol buffer's field 1: the ops of an OpList, or the name of an OpDef."""
    at = 0
    while message[at : at + 1] == b"\x0a":
        size, at = varint(message, at + 1)
        yield message[at : at + size]
        at += size


def op_names(framework: str, library: str) -> List[str]:
    load = ctypes.CDLL(framework, os.RTLD_GLOBAL)[LOAD]
    # Whether the returned Status comes back in a register or through a hidden first argument
    # depends on the compiler that built TensorFlow. These arguments are valid either way, and
    # the last one is written only if all were shifted by one.
    paths = [ctypes.create_string_buffer(os.fsencode(library), 8192) for _ in range(2)]
    slots = [ctypes.c_uint64(UNTOUCHED) for _ in range(3)]
    load(*paths, *map(ctypes.byref, slots))
    address, size = slots[:2] if slots[2].value == UNTOUCHED else slots[1:]
    if size.value == UNTOUCHED:
        sys.exit("The library does not load into the bare framework.")
    op_list = ctypes.string_at(address.value, size.value)
    return [next(leading_fields(op)).decode() for op in leading_fields(op_list)]


def main(result: str, framework: str, library: str) -> None:
    names = op_names(framework, library)
    with open(result, "w") as stream:
        json.dump(names, stream)
    os._exit(0)  # The library's destructors are judged by the full load.


if __name__ == "__main__":
    main(*sys.argv[1:])
