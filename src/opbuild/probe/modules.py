"""Says where this Python imports from, and imports modules as a user's program would."""

import glob
import importlib
import importlib.util
import json
import os
import signal
import sys
import sysconfig
import traceback
from typing import Iterator, List
from urllib.parse import unquote, urlsplit

from . import Facts, Save, registry
from .load import mapped_libraries


def search_path(save: Save) -> None:
    """Save a `model.deployment.SearchPath`. Nothing is imported."""
    standard = os.path.realpath(sysconfig.get_path("stdlib"))
    folders: List[str] = []
    for folder in map(os.path.realpath, sys.path):
        is_standard = folder == standard or os.path.basename(folder) == "lib-dynload"
        if os.path.isdir(folder) and not is_standard and folder not in folders:
            folders.append(folder)
    hooked = {}
    for name in sorted({name for folder in folders for name in editable_names(folder)}):
        places = [os.path.realpath(place) for place in locations(name)]
        places = [place for place in places if os.path.dirname(place) not in [standard, *folders]]
        if places:
            hooked[name] = places
    save({"folders": folders, "hooked": hooked})


def editable_names(site: str) -> Iterator[str]:
    """Yield the top-level names that the editable installs in a folder may provide."""
    for path in glob.glob(os.path.join(glob.escape(site), "*.dist-info", "direct_url.json")):
        try:
            with open(path, "rb") as stream:
                origin = json.loads(stream.read().decode())
            if not origin["dir_info"]["editable"]:
                continue
            project = unquote(urlsplit(origin["url"]).path)
        except (OSError, ValueError, KeyError, TypeError):
            continue
        metadata = os.path.dirname(path)
        yield os.path.basename(metadata).partition("-")[0]
        if os.path.isfile(os.path.join(metadata, "top_level.txt")):
            with open(os.path.join(metadata, "top_level.txt"), errors="replace") as names:
                yield from names.read().split()
        for pattern in ("*", "src/*"):
            for entry in glob.glob(os.path.join(glob.escape(project), pattern)):
                yield os.path.basename(entry).partition(".")[0]


def locations(name: str) -> List[str]:
    """Return the folders of a top-level package, or the file of a top-level module."""
    try:
        spec = importlib.util.find_spec(name) if name.isidentifier() else None
    except Exception:  # An import hook may raise anything.
        return []
    if spec and spec.submodule_search_locations:
        return list(spec.submodule_search_locations)
    return [spec.origin] if spec and spec.has_location and spec.origin else []


def attempt(save: Save, modules: List[str], folders: List[str], timeout: int) -> None:
    """Save a `model.deployment.ImportAttempt`. Each name is saved first, in case of a crash."""
    save({"importing": "tensorflow"})
    ops_before, kernels_before = registry.all_ops(), registry.all_kernels()
    mapped_before = mapped_libraries()
    prepare_imports(folders)
    facts: Facts = {}
    for name in modules:
        save({"importing": name})
        signal.alarm(timeout)
        try:
            importlib.import_module(name)
        except BaseException as error:
            raised = {"type": type(error).__name__, "message": str(error)}
            facts = {"importing": name, "error": raised, "traceback": traceback.format_exc()}
            break
    else:
        ops = [op for name, op in sorted(registry.all_ops().items()) if name not in ops_before]
        kernels = registry.parse_kernels(registry.all_kernels() - kernels_before)
        facts["importing"] = None
        facts["ops"] = list(map(registry.op_facts, ops))
        facts["kernels"] = list(map(registry.kernel_facts, kernels))
    save({"mapped": sorted(mapped_libraries() - mapped_before), **facts})
    os._exit(0)  # A failed load can leave TensorFlow's locks held.


def prepare_imports(folders: List[str]) -> None:
    sys.dont_write_bytecode = True  # A diagnosis leaves the user's packages as they are.
    sys.path[:0] = folders
