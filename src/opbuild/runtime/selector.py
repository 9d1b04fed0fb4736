"""Choosing which build of a library to import, for a module in the user's own package."""

import ast
import os
import re
import sys
from typing import List, Tuple

import tensorflow as tf


def select(
    module_file: str, file_name: str, output_dirs: List[str], profiles: List[str], variable: str
) -> str:
    """Return the path of the module that was built for the running TensorFlow.

    The environment variable `variable` names the profile. `output_dirs` are relative to the folder
    of `module_file`.
    """
    profile = os.environ.get(variable) or "release"
    ending = os.path.join("" if profile == "release" else profile, "python", file_name)
    here = os.path.dirname(os.path.realpath(module_file))
    places = []
    for output_dir in output_dirs:
        top = os.path.normpath(os.path.join(here, output_dir))
        entries = os.listdir(top) if os.path.isdir(top) else []
        for variant in [""] + [name for name in entries if name not in profiles]:
            if variant.startswith("_pip-") and not variant.endswith("-editable"):
                continue  # That build went into a wheel.
            places.append(os.path.join(top, variant, ending))
    built = [path for path in places if os.path.isfile(path)]
    if not built:
        message = "%s does not exist. Run `opbuild all --profile %s`."
        raise ImportError(message % (places[0], profile))
    return max(built, key=rank)


def rank(path: str) -> Tuple[bool, bool, float]:
    """Return a module's sort key: is it for this TensorFlow, is it on `sys.path`, how new is it?"""
    with open(path, "rb") as source:
        text = source.read().decode()
    running = "_BUILT_FOR = %a" % ((tf.__version__, int(tf.sysconfig.CXX11_ABI_FLAG)),)
    is_on_path = os.path.realpath(os.path.dirname(path)) in map(os.path.realpath, sys.path)
    name = ast.literal_eval(re.findall("^_LIBRARY = (.*)", text, re.MULTILINE)[0])
    library = os.path.join(os.path.dirname(path), name)
    built_at = os.path.getmtime(library) if os.path.exists(library) else 0
    return running in text, is_on_path, built_at
