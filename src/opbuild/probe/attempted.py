"""Lists every op that a library defines, including those that TensorFlow would drop.

TensorFlow silently drops a library's op if it already has an op of that name. TensorFlow's own ops
are not in the framework library, so nothing is dropped if only that library is loaded.
"""

import ctypes
import os
import sys

from . import Save
from .capi import leading_fields

# tensorflow::LoadDynamicLibrary(const char* path, void** handle, const void** ops, size_t* size)
LOAD_DYNAMIC_LIBRARY = "_ZN10tensorflow18LoadDynamicLibraryEPKcPPvPPKvPm"
UNTOUCHED = 2**64 - 1


class Status(ctypes.Structure):
    """Room for a returned Status. It is too large for registers, so it gets a hidden pointer."""

    _fields_ = (("words", ctypes.c_uint64 * 8),)


def op_names(save: Save, framework: str, library: str) -> None:
    """Load an op library with only TensorFlow's framework library, and save its ops' names."""
    load = ctypes.CDLL(framework, os.RTLD_GLOBAL)[LOAD_DYNAMIC_LIBRARY]
    # Whether the returned Status comes back in a register or through a hidden pointer depends on
    # the compiler that built TensorFlow. On aarch64 that pointer has a register of its own, x8,
    # which ctypes must fill. Elsewhere it is the first argument. These arguments are valid either
    # way, and the last one is written only if all were shifted by one.
    if os.uname().machine == "aarch64":
        load.restype = Status
    paths = [ctypes.create_string_buffer(os.fsencode(library), 8192) for _ in range(2)]
    slots = [ctypes.c_uint64(UNTOUCHED) for _ in range(3)]
    load(*paths, *map(ctypes.byref, slots))
    if slots[2].value == UNTOUCHED:
        address, size = slots[0], slots[1]
    else:
        address, size = slots[1], slots[2]
    if size.value == UNTOUCHED:
        sys.exit("The library does not load with only TensorFlow's framework library.")
    op_list = ctypes.string_at(address.value, size.value)
    save([next(leading_fields(op)).decode() for op in leading_fields(op_list)])
    os._exit(0)  # Skip the library's destructors. The full load tests them.
