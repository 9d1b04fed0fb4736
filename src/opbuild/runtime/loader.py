"""Loading a library from the project's output folder, and reloading it after a rebuild."""

import os
import sys
from types import SimpleNamespace
from typing import Any, Dict, List, Tuple

import tensorflow as tf

from .op_library import load_op_library

REBUILD = " Run `opbuild all` with this Python."


def load(module_file: str, relative_path: str, linked: Dict[str, List[str]], **build: Any) -> Any:
    """Return an object with the library's functions. `build` describes the library for a reload.

    `linked` maps each op library that this library links to its ops, in the order to load them.
    """
    module_path = os.path.realpath(module_file)
    folder = os.path.dirname(module_path)
    path = os.path.realpath(os.path.join(folder, relative_path))
    # Stored on `sys`, because IPython clears a module's globals before it reloads the module.
    loaded_by_module = vars(sys).setdefault("_opbuild_held_builds_1", {})
    if module_path in loaded_by_module:
        return reload(loaded_by_module[module_path], module_path, path, build)

    for other, ops in linked.items():  # Otherwise their ops would count as this library's.
        load_first(os.path.realpath(os.path.join(folder, other)), build["built_for"], ops)
    library = load_first(path, build["built_for"], list(build["ops"]))
    loaded_by_module[module_path] = SimpleNamespace(
        functions=library,
        ops=list(build["ops"]),
        dependencies=build["dependencies"],
        obstacle=build["obstacle"],
        descriptor=os.open(path, os.O_RDONLY),  # Can read this build even after a rebuild.
        digest=None,
        kernels=None,
        callbacks=[],  # Functions that C++ code may call, and that must not be freed.
        is_disabled=False,
    )
    return library


def load_first(path: str, built_for: Tuple[str, int], ops: List[str]) -> Any:
    running = (tf.__version__, int(tf.sysconfig.CXX11_ABI_FLAG))
    if running != built_for:
        message = "%s was built for TensorFlow %s (C++ ABI %d), but this is %s (C++ ABI %d)."
        raise ImportError(message % (path, *built_for, *running) + REBUILD)
    if is_older_build_loaded(path):
        raise ImportError(
            "This process has already loaded an older build of %s, and TensorFlow cannot unload "
            "it. Restart Python, or the notebook's kernel." % path
        )
    if not os.path.exists(path):
        raise ImportError("%s does not exist." % path + REBUILD)
    try:
        return load_op_library(path, ops)
    except tf.errors.OpError as error:
        message = "This build of TensorFlow cannot load %s. Run `opbuild doctor %s` to see why."
        raise ImportError(message % (path, path)) from error


def is_older_build_loaded(path: str) -> bool:
    with open("/proc/self/maps", "rb") as maps:
        return any(line.endswith(b" " + os.fsencode(path) + b" (deleted)\n") for line in maps)


def reload(loaded: SimpleNamespace, module_path: str, path: str, build: Dict[str, Any]) -> Any:
    # Imported late: `swap` uses TensorFlow's internals, which the first load must not depend on.
    from .swap import reload_library

    return reload_library(loaded, module_path, path, build)
