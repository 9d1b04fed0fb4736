"""A scenario in the form that TensorFlow can run."""

import os
import re
from contextlib import ExitStack
from typing import Any, Callable, Dict, Iterable, Iterator, List, NamedTuple, Sequence

import numpy as np
import tensorflow as tf

from ..core.comparison import Outputs
from ..core.verdicts import Refused
from ..protocol import RESOURCE_ELSEWHERE
from .devices import synchronise

_LARGEST_OUTPUT = 2**21
_HIGHEST_RANK_IN_NUMPY = 32
_ERROR_BOILERPLATE = re.compile(
    r"^Graph execution error:.*?\nNode: '.*?'\n|\{\{function_node .*?\}\} "
    r"|( for '\{\{node|\s*\[\[| \[Op:).*",
    re.DOTALL,
)
# An eager call turns a C++ exception into one of these. In a graph, it kills the process.
_CXX_EXCEPTIONS = (RuntimeError, IndexError, ValueError, OverflowError, MemoryError)
_DEVICE_FAULT = re.compile(
    "illegal (memory access|instruction)|misaligned address|unspecified launch failure"
    "|CUDA_ERROR_(ILLEGAL_|MISALIGNED_ADDRESS|LAUNCH_FAILED)"
)
_resources: List[Any] = []


def _tell_nobody(activity: str) -> None:
    """The default for `Program.announce`."""


class Program(NamedTuple):
    op: Callable[..., Any]
    """The op's Python function."""
    arguments: Dict[str, Any]
    """The attributes, and a NumPy array or a list of arrays for each input except the handles."""
    device: str = "CPU"
    setup: Callable[[], Dict[str, Any]] = dict
    """Makes the scenario's earlier calls, and returns the op's handle arguments."""
    announce: Callable[[str], None] = _tell_nobody
    """Tells the checker what happens next, such as "eager". This restarts the time limit."""

    @property
    def has_handles(self) -> bool:
        return self.setup is not dict

    @property
    def inputs(self) -> List[Any]:
        members = []
        for value in self.arguments.values():
            members += value if isinstance(value, list) else [value]
        return [member for member in members if isinstance(member, np.ndarray)]

    def arguments_with(self, inputs: Iterable[Any]) -> Dict[str, Any]:
        """Return the arguments, with each array replaced by the next item of `inputs`."""
        remaining = iter(inputs)
        return {name: _replaced(value, remaining) for name, value in self.arguments.items()}

    def with_inputs(self, inputs: Iterable[Any]) -> "Program":
        return self._replace(arguments=self.arguments_with(map(np.asarray, inputs)))

    def start(self) -> Dict[str, Any]:
        """Make the earlier calls eagerly, on new resources. Return the handle arguments."""
        if not self.has_handles:
            return {}
        self.announce("setup")
        try:
            forget_kernels()
            destroy_resources()
            handles = self.make_handles()
            if self.device != "CPU":  # Wait, or the op would be blamed for an earlier call's fault.
                synchronise(self.device)
        except Exception as error:
            raise Refused(str(refusal(error))) from error
        for handle in tf.nest.flatten(handles):
            if handle.dtype == tf.resource and f"device:{self.device}:" not in handle.device:
                raise Refused(RESOURCE_ELSEWHERE)
        return handles

    def make_handles(self) -> Dict[str, Any]:
        """Make the earlier calls. For a GPU, TensorFlow puts each there if it has a GPU kernel."""
        with tf.device("/device:CPU:0") if self.device == "CPU" else ExitStack():
            return self.setup()

    def call(self, tensors: Sequence[Any], handles: Dict[str, Any]) -> List[Any]:
        """Call the op, eagerly or in the current graph. Return its outputs as one flat list."""
        try:
            with tf.device(f"/device:{self.device}:0"):
                result = self.op(**self.arguments_with(tensors), **handles)
        except Exception as error:
            raise refusal(error) from error
        return [output for output in tf.nest.flatten(result) if output is not None]


def _replaced(value: Any, inputs: Iterator[Any]) -> Any:
    if isinstance(value, list):
        return [_replaced(member, inputs) for member in value]
    return next(inputs) if isinstance(value, np.ndarray) else value


def array(values: Sequence[Any], dtype: Any, shape: Sequence[int]) -> Any:
    """Return an array of a TensorFlow dtype. `values` are repeated to fill it."""
    elements = np.array(values, dtype.as_numpy_dtype)
    if len(elements) == 1:
        return np.broadcast_to(elements.reshape(()), shape)  # This takes no memory.
    size = int(np.prod(shape))
    return np.tile(elements, size // max(1, len(elements)) + 1)[:size].reshape(shape)


def constant(values: Any) -> Any:
    dtype = dtype_of(values)
    if not values.size:  # tf.zeros gives a null data pointer, as in real use. NumPy would not.
        return tf.zeros(values.shape, dtype)
    return tf.constant(np.array(values), dtype)


def dtype_of(values: Any) -> Any:
    return tf.string if values.dtype == object else tf.as_dtype(values.dtype)


def is_handle(tensor: Any) -> bool:
    return tensor.dtype in (tf.resource, tf.variant)


def arrays_of(tensors: Sequence[Any], copies: bool = True) -> Outputs:
    """Return eager tensors as arrays. This waits for the device, which may report an error."""
    try:
        return [
            as_array(each.numpy() if copies else each._numpy()) if _fits_an_array(each) else None
            for each in tensors
        ]
    except tf.errors.OpError as error:
        raise refusal(error) from error


def _fits_an_array(tensor: Any) -> bool:
    shape, elements = tensor.shape.as_list(), 1
    for size in shape:
        elements *= size or 1  # NumPy also fails for an empty array with huge other sizes.
    return (
        not is_handle(tensor)
        and len(shape) <= _HIGHEST_RANK_IN_NUMPY
        and elements <= _LARGEST_OUTPUT
    )


def as_array(value: Any) -> Any:
    return np.array(value, object) if isinstance(value, bytes) else np.asarray(value)


def forget_kernels() -> None:
    """Destroy the kernels that eager calls have cached, so that the next call makes a new one."""
    tf.random.set_seed(None)


def kept(result: Any) -> List[Any]:
    """Return a call's outputs as a flat list. Keep its resources for `destroy_resources`."""
    outputs = list(tf.nest.flatten(result))
    if tf.executing_eagerly():
        _resources.extend(
            each for each in outputs if each is not None and each.dtype == tf.resource
        )
    return outputs


def destroy_resources() -> None:
    while _resources:
        tf.raw_ops.DestroyResourceOp(resource=_resources.pop(), ignore_lookup_error=True)


def refusal(error: Exception) -> Refused:
    """Return the verdict for an op's error. A fault on the GPU ends the process, as on the CPU."""
    message = message_of(error)
    if _DEVICE_FAULT.search(message):
        os.write(2, message.encode() + b"\n")
        os.abort()
    return Refused(message, type(error) in _CXX_EXCEPTIONS)


def message_of(error: Exception) -> str:
    text = _ERROR_BOILERPLATE.sub("", str(getattr(error, "message", error)))
    return text.strip(" :\n") or type(error).__name__
