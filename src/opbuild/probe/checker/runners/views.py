"""Makes tensors on the GPU memory in and around another tensor. No TensorFlow op can do that."""

import ctypes
import functools
from typing import Any, Sequence

import tensorflow as tf


class _Layout(ctypes.Structure):
    """DLPack's `DLTensor`."""

    _fields_ = (
        ("address", ctypes.c_size_t),
        ("device", ctypes.c_int * 2),
        ("rank", ctypes.c_int),
        ("dtype", ctypes.c_uint32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.c_void_p),
    )


@functools.lru_cache(maxsize=None)
def can_view(dtype: Any) -> bool:
    """DLPack has no quantized types, and in TensorFlow 2.5 neither bool nor the complex ones."""
    try:
        with tf.device("/device:CPU:0"):
            return bool(view(tf.zeros([64], tf.uint8), 0, [1], dtype).dtype == dtype)
    except tf.errors.OpError:
        return False


def address_of(tensor: Any) -> int:
    capsule = tf.experimental.dlpack.to_dlpack(tensor)
    return int(_layout(capsule).address)


def view(tensor: Any, offset: int, shape: Sequence[int], dtype: Any = tf.uint8) -> Any:
    """Return a tensor whose memory starts `offset` bytes after the start of `tensor`."""
    capsule = tf.experimental.dlpack.to_dlpack(tensor)
    sample = tf.experimental.dlpack.to_dlpack(tf.constant([], dtype))
    layout, sizes = _layout(capsule), (ctypes.c_int64 * len(shape))(*shape)
    layout.address += offset
    layout.dtype = _layout(sample).dtype
    layout.rank, layout.shape, layout.strides = len(shape), sizes, None
    return tf.experimental.dlpack.from_dlpack(capsule)


def _layout(capsule: Any) -> _Layout:
    """The result is valid for as long as the capsule lives."""
    signature = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)
    contents = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
    return _Layout.from_address(contents(capsule, b"dltensor"))
