"""The shared libraries in this process, and the packages that installed them."""

import csv
import ctypes
import glob
import os
from contextlib import suppress
from typing import List, Optional

RTLD_DI_LINKMAP = 2


class LinkMap(ctypes.Structure):
    """The start of an entry in the dynamic loader's list of libraries. See dlinfo(3)."""

    _fields_ = (
        ("address", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        ("dynamic_section", ctypes.c_void_p),
        ("next", ctypes.c_void_p),
    )


def handle_if_loaded(path: str) -> int:
    """Return a library's handle, which is the same for every path to it. 0 if it is not loaded."""
    try:
        return ctypes.CDLL(path, os.RTLD_NOLOAD)._handle
    except OSError:
        return 0


def loaded_library_names() -> List[str]:
    """Return the path of each loaded library, spelled as it was when it was first loaded."""
    program = ctypes.CDLL(None)
    first = ctypes.c_void_p()
    program.dlinfo(ctypes.c_void_p(program._handle), RTLD_DI_LINKMAP, ctypes.byref(first))
    names = []
    address = first.value
    while address:
        entry = LinkMap.from_address(address)
        names.append(os.fsdecode(entry.name))
        address = entry.next
    return [name for name in names if "/" in name]


def describe_library(path: str) -> str:
    """Return a library's path for a message, after the name of its package if it has one."""
    path = os.path.abspath(path)
    package = installing_package(path)
    return "the package %s (%s)" % (package, path) if package else path


def installing_package(path: str) -> Optional[str]:
    """Return the name of the package whose RECORD lists a file. Python 3.6 has no API for this."""
    site = os.path.dirname(path)
    while site != os.path.dirname(site):
        name = os.path.relpath(path, site)
        for record in sorted(glob.glob(os.path.join(glob.escape(site), "*.dist-info", "RECORD"))):
            with suppress(OSError, ValueError, csv.Error), open(record, encoding="utf-8") as rows:
                if any(row[:1] == [name] for row in csv.reader(rows)):
                    return os.path.basename(os.path.dirname(record)).partition("-")[0]
        site = os.path.dirname(site)
    return None
