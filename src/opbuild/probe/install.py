"""Questions about the installed TensorFlow itself."""

import difflib
import functools
import importlib.util
import os
import re
import sys
from typing import Dict, List

from .registry import Save, all_kernels, all_ops, kernel_facts, op_facts, parse_kernels


def describe(save: Save, whole: bool) -> None:
    """Unless `whole`, only `tf.sysconfig` is imported, in a fraction of the time."""
    spec = importlib.util.find_spec("tensorflow")
    assert spec
    assert spec.origin
    if whole:
        import tensorflow  # noqa: F401
    else:
        for name in ("tensorflow", "tensorflow.python"):
            folder = os.path.join(os.path.dirname(spec.origin), *name.split(".")[1:])
            package = sys.modules[name] = type(sys)(name)
            package.__path__, package.__file__ = [folder], os.path.join(folder, "__init__.py")
    from tensorflow.python.framework import versions
    from tensorflow.python.platform import sysconfig

    build = sysconfig.get_build_info()
    commit = re.search(r"-g([0-9a-f]{7,})", str(versions.GIT_VERSION))
    save(
        {
            "version": versions.VERSION,
            "folder": os.path.dirname(spec.origin),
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


def builtins(save: Save, names: Dict[str, str], python_api: List[str]) -> None:
    """`names` maps each op to the name that TensorFlow would give its Python function."""
    import tensorflow as tf

    ops, kernels = all_ops(), parse_kernels(all_kernels())
    described = [
        {
            "name": name,
            "op": op_facts(ops[name]) if name in ops else None,
            "similar": difflib.get_close_matches(name, list(ops), cutoff=0.8),
            "kernels": [kernel_facts(kernel) for kernel in kernels if kernel.op == name],
            "has_wrapper": hasattr(tf.raw_ops, name.replace(">", "_")),
            "exported_as": exported_names(function),
        }
        for name, function in names.items()
    ]
    save({"ops": described, "missing_names": [name for name in python_api if not exists(name)]})


def exported_names(function: str) -> List[str]:
    import tensorflow as tf

    spaces = [name for name in dir(tf) if isinstance(vars(tf).get(name), type(sys))]
    # Asking a lazily loaded namespace for anything would import it.
    found = ["tf." + space for space in spaces if function in vars(vars(tf)[space])]
    found = (["tf"] if hasattr(tf, function) else []) + found
    return [space + "." + function for space in found if not space.startswith("tf._")]


def exists(dotted: str) -> bool:
    import tensorflow as tf

    try:
        functools.reduce(getattr, dotted.split(".")[1:], tf)
    except (AttributeError, ImportError):
        return False
    return True
