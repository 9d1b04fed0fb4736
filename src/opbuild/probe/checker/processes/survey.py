"""Collects facts about a library before its ops are called. This runs in a separate worker."""

import os
from contextlib import suppress
from typing import Any, Dict, List, NamedTuple, Optional, Sequence

import tensorflow as tf

from ... import gradient_file, registry
from ..core.scenario import Scenario
from ..core.signature import Signature
from ..core.subject import Reference
from ..inputs.handles import VARIABLE_OPS
from ..protocol import CheckRequest
from ..runners.devices import show_gpus
from . import examples, execution
from .definitions import signature_of
from .worker import announce


class LibraryFacts(NamedTuple):
    signatures: Dict[str, Signature]
    """Those of the requested ops that have a Python function, and of `VARIABLE_OPS`."""
    devices: List[str]
    starts_threads: bool
    """Whether loading the library starts threads, which a forked child would not have."""


class UsersFiles(NamedTuple):
    examples: Dict[str, List[Scenario]]
    references: Dict[str, Reference]
    unknown_gradients: List[str]
    errors: Dict[str, str]
    """The error, if any, for each of the config keys "examples", "gradient" and "reference"."""


def of_library(library: Optional[str], ops: Sequence[str]) -> LibraryFacts:
    built_in = registry.all_kernels()
    threads = len(os.listdir("/proc/self/task"))
    execution.functions(library)
    starts_threads = len(os.listdir("/proc/self/task")) > threads
    own = registry.all_kernels() - built_in if library else built_in
    kernels = [kernel for kernel in registry.parse_kernels(own) if kernel.op in ops]

    show_gpus(any(kernel.device_type == "GPU" for kernel in kernels))
    devices = [device.device_type for device in tf.config.list_physical_devices()]
    tf.config.set_visible_devices([], "GPU")
    kernels += _other_kernels(ops)
    definitions = registry.all_ops()
    signatures = {
        op: signature_of(definitions[op], [kernel for kernel in kernels if kernel.op == op])
        for op in [*ops, *VARIABLE_OPS]
        if execution.function_of(library, op)
    }
    return LibraryFacts(signatures, devices, starts_threads)


def _other_kernels(ops: Sequence[str]) -> List[Any]:
    """Return the ops' XLA kernels, and the kernels of `VARIABLE_OPS`."""
    from tensorflow.python.framework import kernels

    with suppress(tf.errors.OpError):  # XLA registers its kernels when it first compiles.
        tf.function(lambda x: -x, autograph=False, jit_compile=True)(tf.constant(1.0))
    found = []
    for op in {*ops, *VARIABLE_OPS}:
        registered = kernels.get_registered_kernels_for_op(op).kernel
        found += [each for each in registered if op not in ops or "_JIT" in each.device_type]
    return found


def of_users_files(request: CheckRequest, signatures: Dict[str, Signature]) -> UsersFiles:
    """Import the user's gradient file, and run the reference and examples files."""
    os.chdir(request.root)
    files = UsersFiles({}, {}, [], {})
    readers = [
        ("gradient", request.module, _read_gradients),
        ("reference", request.reference, _read_references),
        ("examples", request.examples, _read_examples),
    ]
    for key, name, read in readers:
        announce(key)
        try:
            if name:
                read(name, request, signatures, files)
        except examples.InvalidExample as error:
            files.errors[key] = str(error)
        except BaseException as error:  # This includes a call of `sys.exit`.
            files.errors[key] = gradient_file.error_text(error)
    execution.observer.note_loaded_modules()
    return files


def _read_gradients(module: str, _: CheckRequest, __: Any, files: UsersFiles) -> None:
    files.unknown_gradients.extend(gradient_file.import_gradients(module, execution.observer))


def _read_references(path: str, request: CheckRequest, _: Any, files: UsersFiles) -> None:
    defined = execution.users_file(path)
    for op, name in request.ops.items():
        function = defined.get(name)
        is_the_op = function is getattr(execution.functions(request.library), name, None)
        if callable(function) and not is_the_op:  # The file may import the op's own function.
            files.references[op] = Reference(path, name)
    if not files.references:
        names = ", ".join(request.ops.values())
        files.errors["reference"] = f"the file defines no function with an op's name: {names}"


def _read_examples(
    path: str, request: CheckRequest, signatures: Dict[str, Signature], files: UsersFiles
) -> None:
    own = {op: signature for op, signature in signatures.items() if op in request.ops}
    files.examples.update(examples.read(path, own))
