"""Limits, fills and measures the memory of this process."""

import ctypes
import functools
import os
import resource
from contextlib import contextmanager
from typing import Any, Iterator

import numpy as np

FILL = 0x45
OTHER_FILL = 0xC6
"""Bytes that fill new memory. As floats they are large and of opposite sign, so max() shows one."""
NAN_FILL = 0xFF
"""As a float this is NaN, which shows even if the kernel multiplies it by zero."""
_LITTLE_BYTES = 2**24
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_PERTURB = -6


class _MallocInfo(ctypes.Structure):
    _fields_ = (("before", ctypes.c_int * 8), ("free", ctypes.c_uint), ("after", ctypes.c_int))


def mapped_memory() -> int:
    """Return the size of this process's writable memory, whether or not it has been touched."""
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[5]) * os.sysconf("SC_PAGE_SIZE")


def memory_in_use() -> int:
    """Return the mapped memory without malloc's free blocks. It is exact to a few bytes."""
    return mapped_memory() - int(_glibc(b"mallinfo", _MallocInfo)().free)


def limit_memory(more: int) -> None:
    """Let this process map only `more` further bytes."""
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    limit = mapped_memory() + more
    if soft == resource.RLIM_INFINITY or limit < soft:
        resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))


@contextmanager
def little_memory(more: int = _LITTLE_BYTES) -> Iterator[None]:
    """Make every large allocation in the block fail at once."""
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    fill_new_memory(0)
    _glibc(b"malloc_trim", ctypes.c_int, ctypes.c_size_t)(0)
    limit_memory(more)
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, limits)


def fill_new_memory(byte: int) -> None:
    """Make malloc fill every new block with `byte`. Passing 0 turns the filling off."""
    # glibc takes the complement of the low byte. The ninth bit keeps the value from being 0.
    _set_malloc_option(_M_PERTURB, byte and 0x100 | byte ^ 0xFF)


def keep_freed_memory() -> None:
    """Let malloc reuse large blocks. Fresh pages for every tensor would be much slower."""
    _set_malloc_option(_M_MMAP_THRESHOLD, 2**22)
    _set_malloc_option(_M_TRIM_THRESHOLD, 2**27)


def _set_malloc_option(option: int, value: int) -> None:
    _glibc(b"mallopt", ctypes.c_int, ctypes.c_int, ctypes.c_int)(option, value)


@functools.lru_cache(maxsize=None)
def has_glibcs_malloc() -> bool:
    """Return whether memory can be filled and measured. With a sanitizer's malloc it cannot."""
    fill_new_memory(FILL)
    return bool(np.all(np.empty(4096, np.uint8) == FILL))


@functools.lru_cache(maxsize=None)
def _glibc(name: bytes, *types: Any) -> Any:
    find = ctypes.CDLL(None).dlvsym  # A plain lookup would skip glibc's debugging malloc.
    find.restype = ctypes.c_void_p
    address = find(None, name, b"GLIBC_2.2.5") or find(None, name, b"GLIBC_2.17")
    return ctypes.CFUNCTYPE(*types)(address)
