"""Loads one library. TensorFlow is made ready first, so that this can start before the library
exists; the request then comes as a line of JSON on standard input.
"""

import hashlib
import json
import os
import signal
import sys
from collections import Counter
from typing import Any, List, Optional, Set

from . import registry, shapes
from .capi import CApi
from .registry import Facts, Save

IMPORT_SECONDS = 600


def glance(save: Save, folder: str) -> None:
    """Only the fingerprint, through the C API, without importing TensorFlow."""
    signal.alarm(IMPORT_SECONDS)
    watcher = Watcher(CApi(folder))
    request = await_request()
    save(watcher.fingerprint(request, request["shape_plans"]))


def examine(save: Save, folder: str) -> None:
    """Everything. Facts are saved before each stage, since any stage may be the last."""
    signal.alarm(IMPORT_SECONDS)
    import tensorflow as tf
    from tensorflow.python.client import pywrap_tf_session

    ops_before, kernels_before = registry.all_ops(), registry.all_kernels()
    try:
        watcher = Watcher(CApi(folder, os.RTLD_NOLOAD))
    except (OSError, AttributeError):
        watcher = Watcher(None)
    request = await_request()
    save({"stage": "load"})
    try:
        pywrap_tf_session.TF_LoadLibrary(request["path"])
    except Exception as error:
        save({"stage": "load", "error": raised(error)})
        os._exit(0)  # A failed load can leave TensorFlow's locks held.
    ops = [op for name, op in sorted(registry.all_ops().items()) if name not in ops_before]
    kernels = registry.parse_kernels(registry.all_kernels() - kernels_before)
    touched = (set(request["attempted"]) | {kernel.op for kernel in kernels}) & set(ops_before)
    prior_kernels = registry.parse_kernels(kernels_before) if touched else []
    facts = {
        "stage": "exit",
        "ops": [registry.op_facts(op) for op in ops],
        "kernels": [registry.kernel_facts(kernel) for kernel in kernels],
        "prior_ops": [registry.op_facts(ops_before[name]) for name in sorted(touched)],
        "prior_kernels": [registry.kernel_facts(k) for k in prior_kernels if k.op in touched],
        "shape_plans": [shapes.plan(op) for op in ops if op.output_arg],
    }  # type: Facts
    try:
        facts["wrappers"] = dir(tf.load_op_library(request["path"]))
    except Exception as error:
        facts["wrapper_error"] = raised(error)
    facts.update(watcher.fingerprint(request, facts["shape_plans"]))
    save(facts)


def await_request() -> Any:
    signal.alarm(0)
    line = sys.stdin.readline()
    if not line:
        os._exit(0)
    request = json.loads(line)
    signal.alarm(request["timeout"])  # It stays armed, for a library that hangs at exit.
    return request


class Watcher:
    """Sums up what a load changes, in the same way with and without the import."""

    def __init__(self, api: Optional[CApi]) -> None:
        self._api = api
        self._kernels = api.kernels() if api else Counter()
        self._mapped = mapped_libraries()

    def fingerprint(self, request: Any, shape_plans: List[Any]) -> Facts:
        ops = self._api.load(request["path"]) if self._api else None
        facts = {"mapped": sorted(mapped_libraries() - self._mapped - {request["path"]})}  # type: Facts
        if self._api and ops is not None:
            kernels = sorted((self._api.kernels() - self._kernels).elements())
            signal.alarm(0)
            facts["shapeless"] = shapes.shapeless_ops(self._api, shape_plans)
            signal.alarm(request["timeout"])
            seen = repr([sorted(ops), kernels, facts["shapeless"]])
            facts["fingerprint"] = hashlib.sha256(seen.encode()).hexdigest()
        return facts


def mapped_libraries() -> Set[str]:
    with open("/proc/self/maps", "rb") as maps:
        rows = [os.fsdecode(line).rstrip("\n").split(None, 5) for line in maps]
    return {row[5] for row in rows if len(row) == 6 and "x" in row[1] and row[5].startswith("/")}


def raised(error: Exception) -> Facts:
    return {"type": type(error).__name__, "message": str(error)}
