"""Collects facts about the installed TensorFlow: its version, build flags and built-in ops."""

import difflib
import importlib.util
import os
import re
import sys
from types import ModuleType
from typing import Any, Dict, List

from . import Save
from .registry import all_kernels, all_ops, kernel_facts, op_facts, parse_kernels


def describe(save: Save, full_import: bool) -> None:
    """Save TensorFlow's version and build flags.

    Unless `full_import` is set, only `tf.sysconfig` is imported, which is much faster.
    """
    spec = importlib.util.find_spec("tensorflow")
    assert spec
    assert spec.origin
    folder = os.path.dirname(spec.origin)
    if full_import:
        import tensorflow  # noqa: F401
    else:
        register_empty_package("tensorflow", folder)
        register_empty_package("tensorflow.python", os.path.join(folder, "python"))
    from tensorflow.python.framework import versions
    from tensorflow.python.platform import sysconfig

    build = sysconfig.get_build_info()
    if build.get("is_cuda_build"):
        build = {**cuda_config(sysconfig.get_include()), **{k: v for k, v in build.items() if v}}
    commit = re.search(r"-g([0-9a-f]{7,})", str(versions.GIT_VERSION))
    save(
        {
            "version": versions.VERSION,
            "folder": folder,
            "include_dir": sysconfig.get_include(),
            "compile_flags": sysconfig.get_compile_flags(),
            "link_flags": sysconfig.get_link_flags(),
            "cxx11_abi": int(versions.CXX11_ABI_FLAG),
            "is_cuda_build": bool(build.get("is_cuda_build")),
            "cuda_version": build.get("cuda_version"),
            "cuda_capabilities": build.get("cuda_compute_capabilities") or [],
            "commit": commit.group(1) if commit else None,
        }
    )


def cuda_config(include_dir: str) -> Dict[str, Any]:
    """Read the CUDA version and GPUs from cuda_config.h. From 2.22, the build info omits them."""
    path = os.path.join(include_dir, "third_party/gpus/cuda/cuda_config.h")
    if not os.path.isfile(path):
        return {}
    with open(path) as header:
        macros = dict(re.findall(r"#define[ \t]+(\w+)[ \t]+(.*)", header.read()))
    numbers = re.findall(r"\d+", macros.get("TF_CUDA_COMPUTE_CAPABILITIES", ""))
    # As in TensorFlow's own wheels, only the newest capability gets PTX, which newer GPUs can run.
    capabilities = ["sm_" + each for each in numbers[:-1]]
    capabilities += ["compute_" + each for each in numbers[-1:]]
    version = macros.get("TF_CUDA_VERSION", "").strip('" ')
    return {"cuda_version": version or None, "cuda_compute_capabilities": capabilities}


def register_empty_package(name: str, folder: str) -> None:
    """Make a package's modules importable without running its `__init__.py`."""
    package = ModuleType(name)
    package.__path__ = [folder]
    package.__file__ = os.path.join(folder, "__init__.py")
    sys.modules[name] = package


def builtins(save: Save, names: Dict[str, str], python_api: List[str]) -> None:
    """Save facts about some built-in ops, and the names in `python_api` that do not exist.

    `names` maps each op to the name that TensorFlow would give its Python function.
    """
    import tensorflow as tf

    ops = all_ops()
    kernels = parse_kernels(all_kernels())
    described = []
    for name, function in names.items():
        facts = {
            "name": name,
            "op": op_facts(ops[name]) if name in ops else None,
            "similar": difflib.get_close_matches(name, list(ops), cutoff=0.8),
            "kernels": [kernel_facts(kernel) for kernel in kernels if kernel.op == name],
            "has_wrapper": hasattr(tf.raw_ops, name.replace(">", "_")),
            "exported_as": exported_names(function),
        }
        described.append(facts)
    missing_names = [name for name in python_api if not exists(name)]
    save({"ops": described, "missing_names": missing_names})


def exported_names(function: str) -> List[str]:
    """Return a function's public names in `tf` and its direct submodules: ["tf.math.add"]."""
    import tensorflow as tf

    found = []
    if hasattr(tf, function):
        found.append("tf." + function)
    for name in dir(tf):
        # Use vars(), because getattr() would import a lazily loaded submodule.
        namespace = vars(tf).get(name)
        is_public_module = isinstance(namespace, ModuleType) and not name.startswith("_")
        if is_public_module and function in vars(namespace):
            found.append("tf.%s.%s" % (name, function))
    return found


def exists(dotted_name: str) -> bool:
    """Return whether TensorFlow has a name such as "tf.math.add"."""
    import tensorflow as tf

    value: Any = tf
    try:
        for part in dotted_name.split(".")[1:]:
            value = getattr(value, part)
    except (AttributeError, ImportError):
        return False
    return True
