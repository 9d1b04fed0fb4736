"""Loads one op library, and saves the ops and kernels that it registers.

The process loads TensorFlow first, so it can start while the library is still being built. It then
reads the library's path and options as one line of JSON from standard input.
"""

import hashlib
import json
import os
import signal
import sys
from collections import Counter
from typing import Any, Dict, List, Optional, Set

from . import Facts, Save, registry, shapes, xla
from .capi import CApi

IMPORT_SECONDS = 600


def quick_load(save: Save, folder: str) -> None:
    """Save only the library's fingerprint, through the C API, without importing TensorFlow."""
    signal.alarm(IMPORT_SECONDS)
    fingerprinter = Fingerprinter(CApi(folder))
    request = await_request()
    save(fingerprinter.fingerprint(request, request["shape_plans"], request["ops"]))


def examine(save: Save, folder: str) -> None:
    """Import TensorFlow, load the library, and save everything that the library registered.

    Facts are saved before each stage, because the library may crash the process in any stage.
    """
    signal.alarm(IMPORT_SECONDS)
    import tensorflow as tf
    from tensorflow.python.client import pywrap_tf_session

    ops_before = registry.all_ops()
    kernels_before = registry.all_kernels()
    try:
        fingerprinter = Fingerprinter(CApi(folder, os.RTLD_NOLOAD))
    except (OSError, AttributeError):  # This TensorFlow keeps its C API somewhere else.
        fingerprinter = Fingerprinter(None)
    request = await_request()

    save({"stage": "load"})
    try:
        if request["linked"]:  # Their ops are not this library's.
            for path in request["linked"]:
                pywrap_tf_session.TF_LoadLibrary(path)
            ops_before, kernels_before = registry.all_ops(), registry.all_kernels()
        pywrap_tf_session.TF_LoadLibrary(request["path"])
    except Exception as error:
        save({"stage": "load", "error": exception_facts(error)})
        os._exit(0)  # A failed load can leave TensorFlow's locks held.

    facts = registered_since(ops_before, kernels_before, request["attempted"])
    facts["stage"] = "exit"
    try:
        facts["wrappers"] = dir(tf.load_op_library(request["path"]))
    except Exception as error:
        facts["wrapper_error"] = exception_facts(error)
    names = [op["name"] for op in facts["ops"]]
    facts.update(fingerprinter.fingerprint(request, facts["shape_plans"], names))
    save(facts)


def await_request() -> Any:
    """Wait for the arguments on standard input, then start the timeout. Exit if input is closed."""
    signal.alarm(0)
    line = sys.stdin.readline()
    if not line:
        os._exit(0)
    request = json.loads(line)
    signal.alarm(request["timeout"])  # Stays set, to catch a library that hangs at exit.
    return request


def registered_since(
    ops_before: Dict[str, Any], kernels_before: "Counter[bytes]", attempted: List[str]
) -> Facts:
    """Return the ops and kernels that a library added, and existing ops that it also registers."""
    ops = [op for name, op in sorted(registry.all_ops().items()) if name not in ops_before]
    kernels = registry.parse_kernels(registry.all_kernels() - kernels_before)

    named = set(attempted) | {kernel.op for kernel in kernels}
    touched = named.intersection(ops_before)
    prior_kernels = []
    if touched:
        for kernel in registry.parse_kernels(kernels_before):
            if kernel.op in touched:
                prior_kernels.append(registry.kernel_facts(kernel))
    return {
        "ops": list(map(registry.op_facts, ops)),
        "kernels": list(map(registry.kernel_facts, kernels)),
        "prior_ops": [registry.op_facts(ops_before[name]) for name in sorted(touched)],
        "prior_kernels": prior_kernels,
        "shape_plans": [shapes.plan(op) for op in ops if op.output_arg],
    }


class Fingerprinter:
    """Hashes what a library registers. The hash is the same with or without `import tensorflow`."""

    def __init__(self, api: Optional[CApi]) -> None:
        self._api = api
        self._kernels_before = api.kernels() if api else Counter()
        self._mapped_before = mapped_libraries()

    def fingerprint(
        self, request: Any, shape_plans: List[shapes.ShapePlan], names: List[str]
    ) -> Facts:
        """Load the library. Return the libraries it pulled in, and a hash of its registrations.

        The hash also covers what the shape functions of the ops in `names` answer.
        """
        linked_ops = [self._api.load(path) for path in request["linked"]] if self._api else []
        ops = self._api.load(request["path"]) if self._api else None
        mapped = sorted(mapped_libraries() - self._mapped_before - {request["path"]})
        signal.alarm(0)  # Shape functions have a timeout of their own.
        facts = xla.examine(request["xla_bridge"], names) if request["xla_bridge"] else {}
        if self._api and ops is not None:
            facts["shapeless"] = shapes.shapeless_ops(self._api, shape_plans)
            kernels = sorted((self._api.kernels() - self._kernels_before).elements())
            registered = repr([sorted(ops), linked_ops, kernels, facts])
            facts["fingerprint"] = hashlib.sha256(registered.encode()).hexdigest()
        signal.alarm(request["timeout"])
        return {"mapped": mapped, **facts}


def mapped_libraries() -> Set[str]:
    """Return the files whose code is mapped into this process."""
    paths = set()
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            fields = os.fsdecode(line).rstrip("\n").split(None, 5)
            if len(fields) < 6:
                continue
            permissions, path = fields[1], fields[5]
            if "x" in permissions and path.startswith("/"):
                paths.add(path)
    return paths


def exception_facts(error: Exception) -> Facts:
    return {"type": type(error).__name__, "message": str(error)}
