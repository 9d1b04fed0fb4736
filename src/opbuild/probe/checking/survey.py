"""Collects facts about a library before its ops are called. This runs in a separate worker."""

import importlib
import os
import traceback
from typing import Any, Dict, List, NamedTuple, Optional, Sequence

import numpy as np
import tensorflow as tf

from .. import registry
from . import examples, execution, shared
from .calls import Call
from .signature import Signature
from .subject import FILL


class LibraryFacts(NamedTuple):
    signatures: Dict[str, Signature]
    devices: List[str]
    starts_threads: bool
    """Whether loading the library starts threads, which a forked child would not have."""
    sees_unwritten_memory: bool
    """Whether malloc can fill new memory with a chosen byte. A sanitizer's malloc cannot."""


class UsersFiles(NamedTuple):
    examples: Dict[str, List[Call]]
    errors: Dict[str, str]
    """The error message, if any, for each of the keys "examples" and "gradient"."""


def of_library(library: Optional[str], ops: Sequence[str]) -> LibraryFacts:
    kernels = registry.all_kernels()
    threads = len(os.listdir("/proc/self/task"))
    execution.functions(library)
    starts_threads = len(os.listdir("/proc/self/task")) > threads
    if library:
        kernels = registry.all_kernels() - kernels

    kernels_of: Dict[str, List[Any]] = {}
    for kernel in registry.parse_kernels(kernels):
        kernels_of.setdefault(kernel.op, []).append(kernel)
    definitions = registry.all_ops()
    signatures = {}
    for op in ops:
        if execution.function_of(library, op):
            signatures[op] = Signature(definitions[op], kernels_of.get(op, []))
    devices = [device.device_type for device in tf.config.list_physical_devices()]
    return LibraryFacts(signatures, devices, starts_threads, _malloc_fills())


def of_users_files(
    root: str, examples_file: Optional[str], module: Optional[str], signatures: Dict[str, Signature]
) -> UsersFiles:
    """Run the user's examples file, and import the user's gradient file."""
    os.chdir(root)
    with execution.observer.watching():
        files = _run_users_files(examples_file, module, signatures)
    execution.observer.note_loaded_modules()
    return files


def _run_users_files(
    examples_file: Optional[str], module: Optional[str], signatures: Dict[str, Signature]
) -> UsersFiles:
    calls, errors = {}, {}
    try:
        if module:
            importlib.import_module(module)
    except Exception:
        errors["gradient"] = traceback.format_exc()
    try:
        if examples_file:
            calls = examples.read(examples_file, signatures)
    except examples.InvalidExample as error:
        errors["examples"] = str(error)
    except Exception:
        errors["examples"] = traceback.format_exc()
    return UsersFiles(calls, errors)


def _malloc_fills() -> bool:
    shared.fill_new_memory(FILL)
    is_filled = bool(np.all(np.empty(4096, np.uint8) == FILL))
    shared.fill_new_memory(0)
    return is_filled
