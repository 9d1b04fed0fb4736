"""Letting XLA run a library's ordinary kernels, through the bridge in `xla_bridge/`."""

import ctypes
import os
from typing import Dict


def serve_under_xla(module_file: str, relative_path: str, constants: Dict[str, str]) -> None:
    """Load the bridge. `constants` maps each op to the inputs that XLA needs at compile time."""
    here = os.path.dirname(os.path.realpath(module_file))
    path = os.path.normpath(os.path.join(here, relative_path))
    try:
        serve = ctypes.CDLL(path).OpbuildServeUnderXla
    except OSError as error:
        raise ImportError("The XLA bridge of %s does not load: %s" % (module_file, error)) from None
    serve.restype = ctypes.c_bool
    for op, names in constants.items():
        if not serve(op.encode(), names.encode()):
            raise ImportError("XLA rejects the handler that %s has for %s." % (path, op))
