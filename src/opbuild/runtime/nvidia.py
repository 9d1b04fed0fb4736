"""Finding NVIDIA's libraries if pip has installed them in another folder than the ops."""

import ctypes
import glob
import os
import re
import sys
from typing import Any, Callable, Set

import tensorflow as tf


def load_with_nvidia_libraries(load: Callable[..., Any], *arguments: Any) -> Any:
    """Call `load`. Each time that an NVIDIA library is missing, open the library and try again.

    An op library's run path leads only to the `nvidia` folder in its own site-packages.
    """
    opened: Set[str] = set()
    while True:
        try:
            return load(*arguments)
        except tf.errors.NotFoundError as error:
            missing = re.match(r"(lib[\w-]+\.so[.\d]*): ", error.message)
            name = missing.group(1) if missing else None
            if not name or name in opened or not open_nvidia_library(name):
                raise
            opened.add(name)


def open_nvidia_library(name: str) -> bool:
    """Load a library from an `nvidia` package on the import path. Return whether that worked."""
    for folder in sys.path:
        for path in sorted(glob.glob(os.path.join(glob.escape(str(folder)), "nvidia/*/lib", name))):
            try:
                ctypes.CDLL(path)
            except OSError:
                continue
            return True
    return False
