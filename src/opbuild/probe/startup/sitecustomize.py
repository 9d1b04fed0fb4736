"""What opbuild does in a user's Python as it starts. Environment variables say which parts apply.

Python imports this from PYTHONPATH. So it reaches that Python behind any script or debugger.
"""

import importlib
import os
import sys
from importlib.machinery import SourceFileLoader


def restart_with_runtime() -> None:
    """Start the target Python again with a sanitizer's runtime, which must be its first library.

    LD_PRELOAD alone would reach the shell, the debugger and the compiler too.
    """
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


def observe() -> None:
    """Record what the program reads, if this is the first Python that its command starts."""
    path = os.path.join(os.path.dirname(os.path.dirname(__file__)), "observer.py")
    module = type(sys)("opbuild_observer")
    module.__file__ = path
    SourceFileLoader(module.__name__, path).exec_module(module)
    module.ignore_bytecode_of_own_modules()
    log, os.environ["OPBUILD_OBSERVE"] = os.environ["OPBUILD_OBSERVE"], ""
    if log:
        observer = module.Observer()
        observer.install(log)
        observer.note_loaded_modules()
        observer.is_watching = True


def hand_over() -> None:
    """Import the sitecustomize that this one hides. Python passes over it if there is none."""
    sys.path.remove(os.path.dirname(__file__))
    del sys.modules[__name__]
    importlib.import_module(__name__)


if "OPBUILD_PRELOAD" in os.environ:
    restart_with_runtime()
if "OPBUILD_IMPORT_PATH" in os.environ:
    sys.path[:0] = importlib.import_module("json").loads(os.environ["OPBUILD_IMPORT_PATH"])
if "OPBUILD_OBSERVE" in os.environ:
    observe()
hand_over()
