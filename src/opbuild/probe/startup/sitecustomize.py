"""A hook that runs when the user's Python starts. Environment variables turn on its features.

Python imports this file from PYTHONPATH, so it runs even if a script or a debugger starts Python.
"""

import importlib
import os
import sys
from importlib.machinery import SourceFileLoader


def restart_with_runtime() -> None:
    """Restart the target Python with a sanitizer's runtime, which must be loaded first.

    Setting LD_PRELOAD for the whole command would also affect the shell, debugger and compiler.
    """
    own_preload = os.environ.pop("OPBUILD_PRELOADED", None)
    if own_preload is not None:  # Already restarted. Restore LD_PRELOAD for child processes.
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
    """Log the files and variables that are read. Only a command's first Python writes the log."""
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
        observer.watch_until_exit()


def import_next_sitecustomize() -> None:
    """Import the sitecustomize that this file shadows. If there is none, Python ignores that."""
    sys.path.remove(os.path.dirname(__file__))
    del sys.modules[__name__]
    importlib.import_module(__name__)


if "OPBUILD_PRELOAD" in os.environ:
    restart_with_runtime()
if "OPBUILD_IMPORT_PATH" in os.environ:
    sys.path[:0] = importlib.import_module("json").loads(os.environ["OPBUILD_IMPORT_PATH"])
if "OPBUILD_OBSERVE" in os.environ:
    observe()
import_next_sitecustomize()
