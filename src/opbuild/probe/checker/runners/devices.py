"""Starts a device, waits for it, and reads and fills its memory."""

import os
from contextlib import contextmanager
from typing import Any, Iterator

import numpy as np
import tensorflow as tf

from ..core.verdicts import NotTested
from .heap import keep_freed_memory, limit_memory
from .views import address_of

CALLERS = 4
"""How many threads call an op at once, and how many threads a kernel may use."""
GPU_BLOCK = 256
"""TensorFlow rounds the start and the size of each tensor's memory on a GPU to this."""
_MOST_PLUGS = 1000
_HOST_BYTES = 2**30
_HOST_BYTES_WITH_A_GPU = 2**32  # CUDA's libraries are loaded on first use.
_STACK_BYTES = 2**24
_SHARE_OF_GPU_MEMORY = 0.3
_QUEUED_KERNELS = 8
_LENGTH_OF_A_QUEUED_SUM = 2**21


def start_device(device: str) -> None:
    """Prepare a new process for calls on a device. Then limit the process's memory."""
    show_gpus(device == "GPU")
    tf.config.set_soft_device_placement(False)  # Otherwise another device's kernel might run.
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(2)
    if device == "GPU":  # The first session's options decide the allocator for the whole process.
        tf.compat.v1.Session(config=session_config()).close()
    synchronise(device)
    keep_freed_memory()
    stacks = (2 * CALLERS + (os.cpu_count() or 1)) * _STACK_BYTES
    limit_memory(stacks + (_HOST_BYTES_WITH_A_GPU if device == "GPU" else _HOST_BYTES))


def show_gpus(needs_one: bool) -> None:
    """Hide every GPU, or all except the first. A process takes memory on each GPU that it sees."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    os.environ["CUDA_VISIBLE_DEVICES"] = first if needs_one else "-1"


def session_config(threads: int = 1) -> Any:
    """Return the options for a session that runs a graph exactly as it was built."""
    config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=threads)
    config.inter_op_parallelism_threads = 1
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    config.gpu_options.allow_growth = True
    config.gpu_options.per_process_gpu_memory_fraction = _SHARE_OF_GPU_MEMORY
    if hasattr(config.gpu_options.experimental, "disallow_retry_on_allocation_failure"):
        config.gpu_options.experimental.disallow_retry_on_allocation_failure = True
    return config


def synchronise(device: str) -> None:
    """Wait until a device has run all the kernels that were launched on it."""
    with tf.device(f"/device:{device}:0"):
        tf.raw_ops.Neg(x=1.0).numpy()


def queue_gpu_work() -> None:
    """Keep TensorFlow's stream busy for ten milliseconds or more, and return at once.

    A running sum has so little to share among threads that it is slow even on the largest GPU.
    """
    with tf.device("/device:GPU:0"):
        terms = tf.zeros([_LENGTH_OF_A_QUEUED_SUM, 2])
        for _ in range(_QUEUED_KERNELS):
            tf.cumsum(terms)


def copy_to(device: str, tensor: Any) -> Any:
    if device == "CPU" or tensor.dtype == tf.string:
        return tensor
    with tf.device(f"/device:{device}:0"):
        return tf.identity(tensor)


def reread(tensor: Any) -> Any:
    """Return a new tensor on the same memory. On a GPU, `numpy()` keeps its first result."""
    if "CPU" in tensor.device:
        return tensor
    with tf.device(tensor.device):
        return tf.reshape(tensor, tensor.shape)


@contextmanager
def filled_gpu_memory(size: int, byte: int) -> Iterator[None]:
    """Within this block, the first `size` bytes of new tensors on the GPU all hold `byte`.

    TensorFlow's allocator takes the smallest free space that fits. So free one large filled
    tensor, and occupy every smaller space.
    """
    words = 2 ** size.bit_length() // 8
    with tf.device("/device:GPU:0"):
        word = tf.constant(np.full(8, byte, np.uint8).view(np.int64)[0])
        start = address_of(tf.fill([words], word))
        filled, plugs = range(start, start + 8 * words), []
        while words * 8 > GPU_BLOCK:
            plugs.append(tf.raw_ops.Empty(shape=[words // 2], dtype=tf.int64))
            if address_of(plugs[-1]) in filled:
                plugs.pop()
                words //= 2
            if len(plugs) > _MOST_PLUGS:
                raise NotTested("the GPU's memory could not be filled")
    yield
