"""Starts a device, waits for it, and reads and fills its memory."""

import os
from typing import Any

import tensorflow as tf

from .heap import keep_freed_memory, limit_memory

CALLERS = 4
"""How many threads call an op at once, and how many threads a kernel may use."""
_HOST_BYTES = 2**30
_HOST_BYTES_WITH_A_GPU = 2**32  # CUDA's libraries are loaded on first use.
_STACK_BYTES = 2**24
_SHARE_OF_GPU_MEMORY = 0.3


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


def copy_to(device: str, tensor: Any) -> Any:
    if device == "CPU" or tensor.dtype == tf.string:
        return tensor
    with tf.device(f"/device:{device}:0"):
        return tf.identity(tensor)


def reread(tensor: Any) -> Any:
    """Return a new tensor on the same memory. On a GPU, `numpy()` keeps its first result."""
    if "CPU" in tensor.backing_device or tensor.dtype == tf.variant:
        return tensor
    with tf.device(tensor.device):
        return tf.reshape(tensor, tensor.shape)
