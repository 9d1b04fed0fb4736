"""Functions that both a worker and a reproducing script run. Their source is copied into scripts.

So a function may use only the functions above it, and the modules that `scripts.py` imports for it.
"""

import ctypes
import os
import resource
from typing import Any

import numpy as np
import tensorflow as tf


def memory_in_use() -> int:
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[5]) * os.sysconf("SC_PAGE_SIZE")


def limit_memory() -> None:
    """Limit this process to its current memory, plus 1 GiB, plus a thread stack for each core."""
    limit = memory_in_use() + 2**30 + (os.cpu_count() or 1) * 2**24
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY or limit < soft:
        resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))


def fill_new_memory(byte: int) -> None:
    """Make malloc fill every new block with `byte`. Passing 0 turns the filling off."""
    find = ctypes.CDLL(None).dlvsym  # A plain lookup would skip glibc's debugging malloc.
    find.restype = ctypes.c_void_p
    address = find(None, b"mallopt", b"GLIBC_2.2.5") or find(None, b"mallopt", b"GLIBC_2.17")
    mallopt = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int)(address)
    m_perturb = -6
    mallopt(m_perturb, byte and byte ^ 0xFF)


def outputs_of(result: Any) -> Any:
    """Return an op's outputs as one flat list."""
    return [output for output in tf.nest.flatten(result) if tf.is_tensor(output)]


def run_in_graph(op: Any, arguments: Any, threads: int) -> Any:
    """Run an op in a graph and return its outputs. The kernel may reuse its inputs' buffers."""

    def own_copy(value: Any) -> Any:
        if tf.is_tensor(value) and value.dtype in (tf.float32, tf.float64, tf.int32, tf.int64):
            return tf.raw_ops.DeepCopy(x=value)
        return value

    config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=threads)
    config.inter_op_parallelism_threads = 1
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
        result = op(**tf.nest.map_structure(own_copy, arguments()))
        return [output for output in tf.nest.flatten(session.run(result)) if output is not None]


def weights_for(size: int) -> Any:
    """Return an upstream gradient. Its values vary, to expose a gradient that ignores it."""
    return 1 + np.sin(np.arange(size) + 1) / 2


def weighted_sum(output: Any) -> Any:
    elements = tf.reshape(tf.cast(output, tf.float64), [-1])
    return tf.reduce_sum(elements * weights_for(len(elements)))


def registered_gradient(loss: Any, x: Any) -> Any:
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = loss(x)
    gradient = tape.gradient(y, x)
    return None if gradient is None else tf.convert_to_tensor(gradient)
