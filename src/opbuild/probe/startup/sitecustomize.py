"""Starts the target Python again with a sanitizer's runtime, which must be the first library.

Python imports this from PYTHONPATH as it starts. So it reaches that Python behind any script or
debugger, where LD_PRELOAD would reach the shell, the debugger and the compiler too.
"""

import importlib
import os
import sys


def restart_with_runtime() -> None:
    own_preload = os.environ.pop("OPBUILD_PRELOADED", None)
    if own_preload is not None:  # This is the restart. Its children are to get what it was given.
        del os.environ["LD_PRELOAD"]
        if own_preload:
            os.environ["LD_PRELOAD"] = own_preload
        return
    if not os.path.samefile("/proc/self/exe", os.environ["OPBUILD_PRELOAD_INTO"]):
        return
    own_preload = os.environ.get("LD_PRELOAD", "")
    os.environ["OPBUILD_PRELOADED"] = own_preload
    os.environ["LD_PRELOAD"] = os.environ["OPBUILD_PRELOAD"] + " " + own_preload
    with open("/proc/self/cmdline", "rb") as command_line:
        arguments = command_line.read().split(b"\0")[1:-1]
    os.execv(sys.executable, [sys.executable, *map(os.fsdecode, arguments)])


def hand_over() -> None:
    """Import the sitecustomize that this one hides. Python passes over it if there is none."""
    sys.path.remove(os.path.dirname(__file__))
    del sys.modules[__name__]
    importlib.import_module(__name__)


restart_with_runtime()
hand_over()
