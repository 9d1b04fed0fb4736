"""Collects facts about a library before its ops are called. This runs in a separate worker."""

import os
from contextlib import suppress
from typing import Callable, Dict, List, NamedTuple, Optional, Sequence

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
    """The signatures of `VARIABLE_OPS`, and of the requested ops that have a Python function."""
    devices: List[str]
    starts_threads: bool
    """Whether loading the library starts threads, which a forked child would not have."""


class UsersFiles:
    """What the user's gradient, reference and examples files hold."""

    def __init__(self) -> None:
        self.examples: Dict[str, List[Scenario]] = {}
        self.references: Dict[str, Reference] = {}
        self.unknown_gradients: List[str] = []
        self.can_fork_after_import = False
        """Whether importing the gradients starts neither TensorFlow's runtime nor a thread."""
        self.errors: Dict[str, str] = {}
        """The error, if any, for each of the config keys "examples", "gradient", "reference"."""


def of_library(library: Optional[str], ops: Sequence[str]) -> LibraryFacts:
    from tensorflow.python.framework.kernels import get_registered_kernels_for_op

    built_in, threads = registry.all_kernels(), _thread_count()
    execution.functions(library)
    starts_threads = _thread_count() > threads
    own = registry.all_kernels() - built_in if library else built_in
    kernels = [kernel for kernel in registry.parse_kernels(own) if kernel.op in ops]
    show_gpus(any(kernel.device_type == "GPU" for kernel in kernels))
    devices = [device.device_type for device in tf.config.list_physical_devices()]

    for op in set(VARIABLE_OPS).difference(ops):
        kernels += get_registered_kernels_for_op(op).kernel
    signatures = {
        op: signature_of(op, [kernel for kernel in kernels if kernel.op == op])
        for op in [*ops, *VARIABLE_OPS]
        if execution.function_of(library, op)
    }
    return LibraryFacts(signatures, devices, starts_threads)


def with_xla_kernels(request: CheckRequest, facts: LibraryFacts) -> LibraryFacts:
    """Add how each op can run under XLA. This starts TensorFlow's runtime."""
    from tensorflow.python.framework.kernels import get_registered_kernels_for_op

    execution.functions(request.library)  # A user's file may have ended the last process.
    # XLA registers its kernels when it first compiles.
    with suppress(tf.errors.OpError), tf.device("/device:CPU:0"):
        tf.function(lambda x: -x, autograph=False, jit_compile=True)(tf.constant(1.0))
    signatures = {}
    for op, signature in facts.signatures.items():
        registered = {kernel.device_type for kernel in get_registered_kernels_for_op(op).kernel}
        devices = [device for device in ("CPU", "GPU") if f"XLA_{device}_JIT" in registered]
        signatures[op] = signature._replace(xla_devices=devices)
        if request.xla_bridge and op in request.xla_constants:
            signatures[op] = signature._replace(
                xla_devices=["CPU", "GPU"],
                xla_bridge=[request.xla_bridge, op, request.xla_constants[op]],
                has_xla_obstacle=op in request.xla_obstacles,
            )
    return facts._replace(signatures=signatures)


def of_users_files(request: CheckRequest, signatures: Dict[str, Signature]) -> UsersFiles:
    """Import the user's gradient file, and run the reference and examples files."""
    os.chdir(request.root)
    if not _examples_may_need_a_gpu(request, signatures):
        tf.config.set_visible_devices([], "GPU")
    files = UsersFiles()
    readers: Dict[str, Callable[[], None]] = {
        "gradient": lambda: _read_gradients(request, files),
        "reference": lambda: _read_references(request, files),
        "examples": lambda: _read_examples(request, signatures, files),
    }
    for key, read in readers.items():
        announce(key)
        try:
            read()
        except examples.InvalidExample as error:
            files.errors[key] = str(error)
        except BaseException as error:  # This includes a call of `sys.exit`.
            files.errors[key] = gradient_file.error_text(error)
    execution.observer.note_loaded_modules()
    return files


def _read_gradients(request: CheckRequest, files: UsersFiles) -> None:
    if request.module:
        threads = _thread_count()
        files.unknown_gradients = gradient_file.import_gradients(request.module, execution.observer)
        is_idle = not gradient_file.has_runtime_started()
        files.can_fork_after_import = is_idle and _thread_count() == threads


def _read_references(request: CheckRequest, files: UsersFiles) -> None:
    if not request.reference:
        return
    defined = execution.users_file(request.reference)
    for op, name in request.ops.items():
        function = defined.get(name)
        is_the_op = function is getattr(execution.functions(request.library), name, None)
        if callable(function) and not is_the_op:  # The file may import the op's own function.
            files.references[op] = Reference(request.reference, name)
    if not files.references:
        names = ", ".join(request.ops.values())
        files.errors["reference"] = f"the file defines no function with an op's name: {names}"


def _read_examples(
    request: CheckRequest, signatures: Dict[str, Signature], files: UsersFiles
) -> None:
    if request.examples:
        own = {op: signature for op, signature in signatures.items() if op in request.ops}
        files.examples = examples.read(request.examples, own)


def _examples_may_need_a_gpu(request: CheckRequest, signatures: Dict[str, Signature]) -> bool:
    lacks_cpu_kernels = any(not each.overloads(["CPU"]) for each in signatures.values())
    return bool(request.examples and lacks_cpu_kernels and tf.config.list_physical_devices("GPU"))


def _thread_count() -> int:
    return len(os.listdir("/proc/self/task"))
