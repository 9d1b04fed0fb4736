"""Importing the file that registers a library's gradients."""

import importlib
import importlib.util
import os
import sys
from types import ModuleType
from typing import Optional


def import_gradients(module_name: str, module_file: str, relative_path: str) -> str:
    """Import the gradient file once, and add it to `sys.modules` under all its possible names.

    A second import would register each gradient again, which TensorFlow rejects.
    Return the file's path.
    """
    here = os.path.dirname(os.path.realpath(module_file))
    path = os.path.normpath(os.path.join(here, relative_path))
    if is_imported(path):
        return path
    root = os.path.dirname(path)
    while os.path.exists(os.path.join(root, "__init__.py")):
        root = os.path.dirname(root)
    sys.path.append(root)  # Lets the file import its package and the modules next to it.
    try:
        candidates = [module_name_in(folder, path) for folder in [root, *sys.path]]
        names = [name for name in candidates if name and import_finds(name, path)]
        if names:
            module = importlib.import_module(names[0])
        else:  # Another module has the file's name.
            names = [module_name + "_gradients_"]
            module = run_file(names[0], path)
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(root)]
    for name in names:
        sys.modules.setdefault(name, module)
    return path


def is_imported(path: str) -> bool:
    for module in list(sys.modules.values()):
        file = getattr(module, "__dict__", {}).get("__file__")
        has_its_name = isinstance(file, str) and file.endswith(os.path.basename(path))
        if has_its_name and os.path.realpath(str(file)) == os.path.realpath(path):
            return True
    return False


def module_name_in(folder: str, path: str) -> Optional[str]:
    """Return a file's module name if `folder` is on the import path, or None if it has none."""
    parts = os.path.relpath(path[: -len(".py")], os.path.realpath(folder)).split("/")
    return ".".join(parts) if all(part.isidentifier() for part in parts) else None


def import_finds(name: str, path: str) -> bool:
    """Return whether `import name` would find the file at `path`."""
    try:
        spec = importlib.util.find_spec(name)
    except (AttributeError, ImportError, ValueError):
        return False
    return bool(spec and spec.origin and os.path.realpath(spec.origin) == os.path.realpath(path))


def run_file(name: str, path: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
