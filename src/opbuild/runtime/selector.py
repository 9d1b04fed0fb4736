"""Choosing which build of a library to import, for a module in the user's own package."""

import ast
import os
import re
import sys
from typing import List, Optional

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
    tops = [os.path.normpath(os.path.join(here, output_dir)) for output_dir in output_dirs]
    # Try the import path first, where opbuild puts the current variant's folder. No other
    # variant's files are then read, so a change to those does not make `opbuild check` stale.
    on_path = []
    for folder in sys.path:
        path = os.path.abspath(os.path.join(os.fsdecode(folder), file_name))
        place = place_of(path, tops, ending, profiles) if os.path.isfile(path) else None
        if place and fits_tensorflow(place):
            return place
        on_path.append(place)
    places = []
    for top in tops:
        entries = os.listdir(top) if os.path.isdir(top) else []
        for variant in [""] + [name for name in entries if name not in profiles]:
            if variant.startswith("_pip-") and not variant.endswith("-editable"):
                continue  # That build went into a wheel.
            places.append(os.path.join(top, variant, ending))
    built = [path for path in places if os.path.isfile(path)]
    if not built:
        message = "%s does not exist. Run `opbuild all --profile %s`."
        raise ImportError(message % (places[0], profile))
    return max(built, key=lambda path: (fits_tensorflow(path), path in on_path, built_at(path)))


def place_of(path: str, tops: List[str], ending: str, profiles: List[str]) -> Optional[str]:
    """Return a module's path in one of `tops`. Return None for another project or profile."""
    # A link may be on either side: in the import path, or in the output folder.
    spellings = (path, os.path.realpath(path))
    variants = [os.path.basename(each[: -len(os.sep + ending)]) for each in spellings]
    for name in [variant for variant in variants if variant not in profiles] + [""]:
        for top in tops:
            place = os.path.join(top, name, ending)
            if os.path.isfile(place) and os.path.samefile(place, path):
                return place
    return None


def fits_tensorflow(module: str) -> bool:
    running = (tf.__version__, int(tf.sysconfig.CXX11_ABI_FLAG))
    return "_BUILT_FOR = %a" % (running,) in text_of(module)


def built_at(module: str) -> float:
    name = ast.literal_eval(re.findall("^_LIBRARY = (.*)", text_of(module), re.MULTILINE)[0])
    library = os.path.join(os.path.dirname(module), name)
    return os.path.getmtime(library) if os.path.exists(library) else 0


def text_of(module: str) -> str:
    with open(module, "rb") as source:
        return source.read().decode()
