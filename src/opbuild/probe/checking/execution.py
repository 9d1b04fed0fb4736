"""Runs one call of an op inside a worker process. This is where the user's op executes."""

import functools
import importlib
import keyword
import os
import re
import time
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence

import numpy as np
import tensorflow as tf

from ..observer import Observer
from . import shared
from .calls import Call, DType, PartialShape, Tensor

IMPORT_SECONDS = 600

observer = Observer(os.path.dirname(tf.__file__))
"""Logs the files and environment variables that the user's examples and gradients read."""

_LARGEST_OUTPUT = 2**21
# TensorFlow's wrapper generator renames parameters that are Python 2 keywords.
_RESERVED = {*keyword.kwlist, "exec", "print"} - {"async", "await", "nonlocal"}
_ERROR_BOILERPLATE = re.compile(
    r"^Graph execution error:.*?\nNode: '.*?'\n|\{\{function_node .*?\}\} "
    r"|( for '\{\{node|\s*\[\[| \[Op:).*",
    re.DOTALL,
)


class OpLocation(NamedTuple):
    """Where an op's Python function comes from."""

    op: str
    library: Optional[str]
    """None for an op that is built into TensorFlow."""
    module: Optional[str]
    """The module that registers the gradients."""


class CallRequest(NamedTuple):
    mode: str
    """A key of `_MODES`."""
    call: Call
    fill: int = 0
    """The byte to fill newly allocated memory with. 0 means no filling."""
    threads: int = 1
    shapes: Optional[Sequence[PartialShape]] = None
    """In "shapes" mode: the shapes of the placeholders that replace the call's constants."""
    input: int = 0
    output: int = 0
    """In "gradient" mode: the positions of the input and the output to differentiate."""


class OutputTensor(NamedTuple):
    shape: PartialShape
    dtype: str = ""
    array: Any = None
    """None if NumPy cannot represent the tensor, or if the tensor is too large to send."""
    filled: Any = None
    """For each element, whether all its bytes equal the byte in `CallRequest.fill`."""


class CallResult(NamedTuple):
    outputs: Sequence[OutputTensor] = ()
    error: str = ""
    """The exception's message, if the op rejected the call."""
    error_type: str = ""
    modified: Sequence[int] = ()
    """The positions of the tensors that the kernel wrote into."""
    seconds: float = 0
    memory: int = 0
    """The worker's memory use after the call, in bytes."""


@functools.lru_cache(maxsize=None)
def functions(library: Optional[str]) -> Any:
    """Load a library, and return the object that holds its ops' functions."""
    return tf.load_op_library(library) if library else tf.raw_ops


def raw_name(op: str) -> str:
    return op.replace(">", "_")


def function_of(library: Optional[str], op: str) -> Any:
    """Return an op's Python function from the library, or else from tf.raw_ops, or else None."""
    name = raw_name(op)
    return getattr(functions(library), name, None) or getattr(tf.raw_ops, name, None)


def parameter_name(argument: str) -> str:
    """Return the Python parameter name of an input or attribute: `in` becomes `in_`."""
    if argument in _RESERVED:
        return argument + "_"
    return argument


def prepare(target: OpLocation) -> None:
    """Load the library and warm up TensorFlow in a new worker. Then limit the worker's memory."""
    functions(target.library)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.zeros([0])
    shared.limit_memory()


def import_gradients(target: OpLocation) -> None:
    if target.module:
        importlib.import_module(target.module)


def execute(target: OpLocation, request: CallRequest) -> CallResult:
    function = function_of(target.library, target.op)

    def op(**arguments: Any) -> Any:
        with tf.device(f"/device:{request.call.device}:0"):
            return function(**arguments)

    def arguments(inputs: Sequence[Any]) -> Dict[str, Any]:
        given = request.call.arguments(inputs).items()
        return {parameter_name(name): _attribute(value) for name, value in given}

    _fill_with(request.fill)
    try:
        result = _MODES[request.mode](op, arguments, request)
    except Exception as error:
        name = type(error).__name__
        message = _ERROR_BOILERPLATE.sub("", str(getattr(error, "message", error)))
        result = CallResult(error=message.strip(" :\n") or name, error_type=name)
    return result._replace(memory=shared.memory_in_use())


@functools.lru_cache(maxsize=1)
def _fill_with(byte: int) -> None:
    shared.fill_new_memory(byte)


_Op = Callable[..., Any]
_Arguments = Callable[[Sequence[Any]], Dict[str, Any]]


def _eager(op: _Op, arguments: _Arguments, request: CallRequest) -> CallResult:
    inputs = _inputs(request.call)  # Keep references, so the kernel cannot reuse their buffers.
    before = [_content(tensor) for tensor in inputs]
    given = arguments(inputs)
    started = time.process_time()
    result = op(**given)
    seconds = time.process_time() - started
    outputs = [_eager_output(tensor, request.fill) for tensor in shared.outputs_of(result)]
    modified = [index for index, tensor in enumerate(inputs) if _content(tensor) != before[index]]
    return CallResult(outputs, modified=modified, seconds=seconds)


def _graph(op: _Op, arguments: _Arguments, request: CallRequest) -> CallResult:
    arrays = shared.run_in_graph(op, lambda: arguments(_inputs(request.call)), request.threads)
    return CallResult([_output(array, request.fill) for array in arrays])


def _shapes(op: _Op, arguments: _Arguments, request: CallRequest) -> CallResult:
    with tf.Graph().as_default():
        if request.shapes is None:
            inputs = _inputs(request.call)
        else:
            dtypes = [tensor.dtype for tensor in request.call.tensors]
            inputs = list(map(tf.compat.v1.placeholder, dtypes, request.shapes))
        shapes = [output.shape for output in shared.outputs_of(op(**arguments(inputs)))]
    return CallResult(
        [OutputTensor(None if shape.rank is None else shape.as_list()) for shape in shapes]
    )


def _construction(op: _Op, arguments: _Arguments, request: CallRequest) -> CallResult:
    """Construct the kernel without running it: a session does so before it checks its feeds."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        inputs = [tf.compat.v1.placeholder(tensor.dtype) for tensor in request.call.tensors]
        with tf.control_dependencies([tf.compat.v1.placeholder(tf.bool)]):
            result = op(**arguments(inputs))
        try:
            session.run(result)
        except tf.errors.InvalidArgumentError as error:
            if "You must feed a value" not in error.message:
                raise
    return CallResult()


def _gradient(op: _Op, arguments: _Arguments, request: CallRequest) -> CallResult:
    inputs = _inputs(request.call)

    def loss(_: Any) -> Any:
        return shared.weighted_sum(shared.outputs_of(op(**arguments(inputs)))[request.output])

    with observer.watching():
        gradient = shared.registered_gradient(loss, inputs[request.input])
    if gradient is None:
        return CallResult()
    return CallResult([_eager_output(gradient, request.fill)])


_MODES = {
    "eager": _eager,
    "graph": _graph,
    "shapes": _shapes,
    "construction": _construction,
    "gradient": _gradient,
}


def _inputs(call: Call) -> List[Any]:
    return [_tensor(tensor) for tensor in call.tensors]


def _tensor(tensor: Tensor) -> Any:
    dtype = tf.as_dtype(tensor.dtype)
    if not tensor.size:  # tf.zeros gives a null data pointer, as in real use. NumPy would not.
        return tf.zeros(tensor.shape, dtype)
    values = np.array(tensor.values, dtype.as_numpy_dtype)
    return tf.constant(np.resize(values, tensor.size).reshape(tensor.shape), dtype)


def _attribute(value: Any) -> Any:
    if isinstance(value, list):
        return [_attribute(element) for element in value]
    if isinstance(value, DType):
        return tf.as_dtype(str(value))
    return value


def _content(tensor: Any) -> Any:
    array = np.asarray(tensor.numpy())
    return array.tolist() if tensor.dtype == tf.string else array.tobytes()


def _eager_output(tensor: Any, fill: int) -> OutputTensor:
    is_opaque = tensor.dtype in (tf.resource, tf.variant) or tensor.dtype.is_quantized
    if is_opaque or tensor.shape.num_elements() > _LARGEST_OUTPUT:
        return OutputTensor(tensor.shape.as_list(), tensor.dtype.name)
    return _output(tensor.numpy(), fill)


def _output(value: Any, fill: int) -> OutputTensor:
    if isinstance(value, bytes) or value.dtype == object:
        strings = np.array(value, object)
        return OutputTensor(list(strings.shape), "string", strings)
    array = np.array(value)
    element_bytes = np.frombuffer(array.tobytes(), np.uint8).reshape(array.size, array.itemsize)
    filled = np.all(element_bytes == fill, axis=1)
    dtype = array.dtype.name
    if dtype.startswith(("bfloat", "float8")):  # NumPy alone cannot compute with these.
        array = array.astype(np.float32)
    return OutputTensor(list(array.shape), dtype, array, filled)
