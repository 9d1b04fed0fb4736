"""Runs a program on a GPU whose free memory has known bytes, or whose stream is busy."""

import time
from contextlib import contextmanager
from typing import Any, Iterator, List, Sequence

import numpy as np
import tensorflow as tf

from ..core.comparison import Outputs
from ..core.verdicts import NotTested
from .eager import Input, make_inputs, make_tensors, run_eagerly
from .heap import FILL
from .program import Program, arrays_of
from .views import address_of, can_view, view

_GPU_BLOCK = 256
"""TensorFlow rounds the start and the size of each tensor's memory on a GPU to this."""
_MOST_PLUGS = 1000
_BYTES_FOR_TEMPORARIES = 2**20
_SECONDS_FOR_ANOTHER_STREAM = 0.05
_QUEUED_KERNELS = 8
_LENGTH_OF_A_QUEUED_SUM = 2**21


def run_on_filled_gpu(program: Program, fill: int) -> Outputs:
    """Run a program so that every byte which the kernel does not write is `fill`."""
    return arrays_of(_call_on_filled_gpu(program, make_inputs(program), fill))


def bytes_after_outputs(program: Program, margin_fill: int) -> Outputs:
    """Call the op on a GPU. Return the unused rest of each new output's block of memory."""
    inputs = make_inputs(program, [margin_fill] * len(program.inputs))
    outputs = _call_on_filled_gpu(program, inputs, FILL)
    rests = []
    for output, values in zip(outputs, arrays_of(outputs)):
        is_on_the_gpu = values is not None and values.size and "GPU" in output.backing_device
        is_seen = is_on_the_gpu and can_view(output.dtype)
        if is_seen and not any(_is_inside(output, each) for each in inputs):
            unused = -(address_of(output) + values.nbytes) % _GPU_BLOCK
            rests.append(view(output, values.nbytes, [unused]).numpy())
        else:
            rests.append(None)
    return rests


def _is_inside(tensor: Any, given: Input) -> bool:
    if not given.margins:
        return False
    before, after = map(address_of, given.margins)
    return before < address_of(tensor) < after


def run_behind_queued_work(program: Program, waits: bool) -> Outputs:
    """Queue work on the GPU that ends by writing the float inputs over zeros. Then call the op.

    With `waits`, that work is over before the call, so a launch on any stream gets its inputs.
    """
    handles, tensors = program.start(), make_tensors(program)
    late = [at for at, each in enumerate(tensors) if each.dtype in (tf.float32, tf.float64)]
    if not late:
        raise NotTested("it has no float input")
    program.announce("prepare-gpu")
    size = sum(values.nbytes for values in program.inputs)
    with _filled_gpu_memory(size + _BYTES_FOR_TEMPORARIES, 0), tf.device("/device:GPU:0"):
        _queue_gpu_work()
        given = [tf.raw_ops.DeepCopy(x=x) if at in late else x for at, x in enumerate(tensors)]
        if waits:
            arrays_of(given)  # Unlike `synchronise`, this leaves nothing in the GPU's free memory.
        program.announce("eager")
        outputs = program.call(given, handles)
        time.sleep(_SECONDS_FOR_ANOTHER_STREAM)
        return arrays_of(outputs)


def _call_on_filled_gpu(program: Program, inputs: Sequence[Input], fill: int) -> List[Any]:
    arrays = [*program.inputs, *run_eagerly(program, fill, inputs)]
    size = sum(each.nbytes for each in arrays if each is not None)
    handles = program.start()
    program.announce("prepare-gpu")
    with _filled_gpu_memory(2 * size + _BYTES_FOR_TEMPORARIES, fill):
        program.announce("eager")
        return program.call([each.tensor for each in inputs], handles)


@contextmanager
def _filled_gpu_memory(size: int, byte: int) -> Iterator[None]:
    """Within this block, the first `size` bytes of new tensors on the GPU all hold `byte`.

    TensorFlow's allocator takes the smallest free space that fits. So free one large filled
    tensor, and occupy every smaller space.
    """
    words = 2 ** size.bit_length() // 8
    with tf.device("/device:GPU:0"):
        word = tf.constant(np.full(8, byte, np.uint8).view(np.int64)[0])
        start = address_of(tf.fill([words], word))
        filled, plugs = range(start, start + 8 * words), []
        while words * 8 > _GPU_BLOCK:
            plugs.append(tf.raw_ops.Empty(shape=[words // 2], dtype=tf.int64))
            if address_of(plugs[-1]) in filled:
                plugs.pop()
                words //= 2
            if len(plugs) > _MOST_PLUGS:
                raise NotTested("the GPU's memory could not be filled")
    yield


def _queue_gpu_work() -> None:
    """Keep TensorFlow's stream busy for ten milliseconds or more, and return at once.

    A running sum has so little to share among threads that it is slow even on the largest GPU.
    """
    with tf.device("/device:GPU:0"):
        terms = tf.zeros([_LENGTH_OF_A_QUEUED_SUM, 2])
        for _ in range(_QUEUED_KERNELS):
            tf.cumsum(terms)
