"""Runs a program eagerly, with known bytes around its inputs and in its new memory."""

import mmap
import time
from typing import Any, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np
import tensorflow as tf

from ..core.comparison import Outputs, is_zero
from ..core.subject import Attempt
from ..core.verdicts import NotTested, Refused
from .devices import copy_to, synchronise
from .heap import FILL, fill_new_memory, has_glibcs_malloc, little_memory
from .program import Program, arrays_of, constant, dtype_of, is_handle, refusal
from .views import can_view, view

_MARGIN = 2**13
_ALIGNMENT = 64  # TensorFlow uses an array's own memory only if the array is aligned like this.
_OVERSIZED_ELEMENTS = 2**15


class Input(NamedTuple):
    tensor: Any
    margins: Sequence[Any] = ()
    """The bytes just before and just after the tensor's memory, if the checker owns them."""


def make_inputs(program: Program, margin_fills: Optional[Sequence[int]] = None) -> List[Input]:
    """Return a program's inputs. `margin_fills` has the byte to put around each one."""
    inputs = []
    for values, fill in zip(program.inputs, margin_fills or [FILL] * len(program.inputs)):
        if can_have_margins(program, values):
            inputs.append(_with_margins(values, fill, program.device))
        else:
            inputs.append(Input(copy_to(program.device, constant(values))))
    return inputs


def make_tensors(program: Program) -> List[Any]:
    return [each.tensor for each in make_inputs(program)]


def can_have_margins(program: Program, values: Any) -> bool:
    """A sanitizer has margins of its own on the CPU, and would not see an access to these."""
    if not values.size or values.dtype == object:
        return False
    if program.device == "GPU":
        return can_view(dtype_of(values))
    return program.device == "CPU" and has_glibcs_malloc()


def run_eagerly(
    program: Program, fill: int = FILL, inputs: Optional[Sequence[Input]] = None
) -> Outputs:
    """The caller holds the inputs during the call, so the kernel cannot reuse their buffers."""
    handles = program.start()
    tensors = [each.tensor for each in inputs or make_inputs(program)]
    program.announce("eager")
    fill_new_memory(fill)
    return arrays_of(program.call(tensors, handles))


def run_on_filled_memory(program: Program, fill: int) -> Outputs:
    """Run a program so that every byte which the kernel does not write is `fill`."""
    if not has_glibcs_malloc():
        raise NotTested("memory cannot be filled under a sanitizer or another malloc")
    return run_eagerly(program, fill)


def attempt(program: Program) -> Attempt:
    """Call the op once, and describe the outcome."""
    try:
        handles = program.start()
        tensors = make_tensors(program)
        fill_new_memory(FILL)
        outcome, outputs = _timed_call(program, tensors, handles)
        first = arrays_of(outputs[:1])[0] if outputs else None
    except Refused as refused:
        return Attempt(str(refused), refused.is_cxx_exception)
    if first is None:
        return outcome
    is_identity = any(np.array_equal(first, values) for values in program.inputs if values.size)
    return outcome._replace(is_identity=is_identity, is_zero=is_zero(first))


def attempt_oversized(program: Program) -> Attempt:
    """Call the op on huge inputs, with little memory to spare."""
    try:
        handles = program.start()
        arrays = oversized_inputs(program)
        tensors = [_sharing_memory(each) if _is_huge(each) else constant(each) for each in arrays]
        with little_memory():
            return _timed_call(program, tensors, handles, "oversized")[0]
    except Refused as refused:
        return Attempt(str(refused), refused.is_cxx_exception)


def oversized_inputs(program: Program) -> List[Any]:
    """Return a program's inputs. The huge ones are zeros, in pages that take no memory."""
    return [_lazy_zeros(values) if _is_huge(values) else values for values in program.inputs]


def _is_huge(values: Any) -> bool:
    return bool(values.size > _OVERSIZED_ELEMENTS and values.dtype != object)


def _timed_call(
    program: Program, tensors: Sequence[Any], handles: Any, activity: str = "eager"
) -> Tuple[Attempt, List[Any]]:
    """On the CPU, count only this process's time, so that other programs do not affect it."""
    clock = time.process_time if program.device == "CPU" else time.perf_counter
    program.announce(activity)
    started = clock()
    outputs = program.call(tensors, handles)
    if program.device != "CPU":
        try:
            synchronise(program.device)
        except tf.errors.OpError as error:
            raise refusal(error) from error
    seconds = clock() - started
    outputs = [output for output in outputs if not is_handle(output)]
    shapes = [tuple(output.shape.as_list()) for output in outputs]
    return Attempt(seconds=seconds, output_shapes=shapes), outputs


def _with_margins(values: Any, fill: int, device: str) -> Input:
    memory = np.full(values.nbytes + 2 * _MARGIN + _ALIGNMENT, fill, np.uint8)
    start = _MARGIN + (-memory.ctypes.data % _ALIGNMENT if device == "CPU" else 0)
    end = start + values.nbytes
    inside = memory[start:end].view(values.dtype).reshape(values.shape)
    inside[...] = values
    if device == "CPU":
        return Input(_sharing_memory(inside), (memory[:start], memory[end:]))
    block = copy_to(device, _sharing_memory(memory))
    margins = (view(block, 0, [start]), view(block, end, [_MARGIN]))
    return Input(view(block, start, values.shape, dtype_of(values)), margins)


def _lazy_zeros(like: Any) -> Any:
    pages = mmap.mmap(-1, like.nbytes, mmap.MAP_PRIVATE)
    return np.frombuffer(pages, np.uint8).view(like.dtype).reshape(like.shape)


def _sharing_memory(values: Any) -> Any:
    """Return an eager tensor in an array's own memory. `tf.constant` would copy the array."""
    return tf.__internal__.EagerTensor(values, "/job:localhost/replica:0/task:0/device:CPU:0")
