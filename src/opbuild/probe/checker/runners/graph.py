"""Runs a program in a graph or under XLA, and runs its shape function."""

import ctypes
import os
from contextlib import ExitStack, suppress
from typing import Any, List, Optional, Sequence

import tensorflow as tf

from ..core.comparison import Outputs
from ..core.scenario import PartialShape
from ..core.verdicts import Refused
from .devices import session_config
from .eager import make_tensors, oversized_inputs
from .heap import FILL, fill_new_memory, little_memory
from .program import Program, arrays_of, as_array, constant, dtype_of, is_handle, refusal

_LARGEST_CONSTANT = 4096
_BYTES_FOR_A_SESSIONS_THREADS = 2**27 + (os.cpu_count() or 1) * 2**24


def run_in_graph(program: Program, threads: int = 1) -> Outputs:
    return runs_in_graph(program, 1, threads)[0]


def runs_in_graph(program: Program, count: int, threads: int = 1) -> List[Outputs]:
    """Run one graph `count` times, with no optimiser. The kernel may reuse its inputs' buffers."""
    config = session_config(threads)
    with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
        program.announce("graph")
        tensors = [_own_copy(constant(values)) for values in program.inputs]
        outputs = program.call(tensors, _handles_in_graph(program))
        fetches = [each.op if tf.is_tensor(each) and is_handle(each) else each for each in outputs]
        fill_new_memory(FILL)
        runs = []
        for _ in range(count):
            program.announce("graph")
            try:
                results = session.run(fetches)
            except tf.errors.OpError as error:
                raise refusal(error) from error
            runs.append([None if result is None else as_array(result) for result in results])
        return runs


def show_exception(program: Program, is_oversized: bool) -> None:
    """Run a call that crashed eagerly. If a C++ exception was the cause, a graph prints it."""
    inputs = oversized_inputs(program) if is_oversized else program.inputs
    with tf.Graph().as_default(), tf.compat.v1.Session(config=session_config()) as session:
        program.announce("graph")
        placeholders = [tf.compat.v1.placeholder(dtype_of(each), each.shape) for each in inputs]
        outputs = program.call(placeholders, _handles_in_graph(program))
        targets = [getattr(output, "op", output) for output in outputs]
        limit = little_memory(_BYTES_FOR_A_SESSIONS_THREADS) if is_oversized else ExitStack()
        with limit, suppress(tf.errors.OpError):
            session.run(targets, dict(zip(placeholders, inputs)))


def run_under_xla(program: Program, bridge: Sequence[str]) -> Outputs:
    """`bridge` is empty, or has the XLA bridge's path, the op's name and its constant inputs."""
    if bridge:
        path, op, constants = bridge
        ctypes.CDLL(path).OpbuildServeUnderXla(op.encode(), constants.encode())
    tensors = make_tensors(program)
    compiled = tf.function(lambda *x: program.call(x, {}), autograph=False, jit_compile=True)
    program.announce("xla")
    try:
        with tf.device(f"/device:{program.device}:0"):
            return arrays_of(compiled(*tensors))
    except tf.errors.OpError as error:
        raise refusal(error) from error


def static_outputs(program: Program, shapes: Optional[Sequence[PartialShape]] = None) -> List[Any]:
    """Run only the shape function: on constants, or on placeholders if `shapes` is given."""
    with tf.Graph().as_default():
        program.announce("setup")
        try:
            handles = program.make_handles()
        except Exception as error:
            raise refusal(error) from error
        if shapes is None:
            tensors = list(map(_constant_if_small, program.inputs))
        else:
            tensors = list(map(tf.compat.v1.placeholder, map(dtype_of, program.inputs), shapes))
        program.announce("shapes")
        return [output for output in program.call(tensors, handles) if tf.is_tensor(output)]


def shape_error(program: Program, shapes: Optional[Sequence[PartialShape]] = None) -> str:
    try:
        static_outputs(program, shapes)
    except Refused as refused:
        return str(refused)
    return ""


def construction_error(program: Program) -> str:
    """Construct the kernel without running it: a session does so before it checks its feeds."""
    with tf.Graph().as_default(), tf.compat.v1.Session(config=session_config()) as session:
        tensors = [tf.compat.v1.placeholder(dtype_of(values)) for values in program.inputs]
        program.announce("graph")
        with tf.control_dependencies([tf.compat.v1.placeholder(tf.bool)]):
            outputs = program.call(tensors, program.make_handles())
        try:
            session.run([getattr(output, "op", output) for output in outputs])
        except tf.errors.OpError as error:
            if "You must feed a value" not in error.message:
                return str(refusal(error))
    return ""


def with_unknown_batch(program: Program, batch: Sequence[int]) -> List[PartialShape]:
    """Return the inputs' shapes as Keras knows them. `batch` lists those with a batch axis."""
    shapes: List[PartialShape] = []
    for position, values in enumerate(program.inputs):
        is_batched = position in batch and values.ndim
        shapes.append([None, *values.shape[1:]] if is_batched else list(values.shape))
    return shapes


def _constant_if_small(values: Any) -> Any:
    """A shape function reads only small inputs, and a large constant is slow to put in a graph."""
    if values.size <= _LARGEST_CONSTANT:
        return constant(values)
    return tf.compat.v1.placeholder(dtype_of(values), values.shape)


def _handles_in_graph(program: Program) -> Any:
    """Add the earlier calls to the graph in a function, which keeps them in order."""
    return tf.function(program.make_handles, autograph=False)() if program.has_handles else {}


def _own_copy(tensor: Any) -> Any:
    """Return a tensor whose buffer a kernel may take over. A constant keeps its own."""
    if tensor.dtype in (tf.float32, tf.float64, tf.int32, tf.int64):
        return tf.raw_ops.DeepCopy(x=tensor)
    return tensor
