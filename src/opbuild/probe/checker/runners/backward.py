"""Runs an op's registered gradient, eagerly or as Keras does."""

from typing import Any, Dict, List, Sequence, Tuple

import numpy as np
import tensorflow as tf

from ..core.comparison import Outputs
from ..core.scenario import PartialShape
from ..core.verdicts import NotTested
from .eager import make_tensors, run_eagerly
from .program import Program, arrays_of, dtype_of, message_of, refusal


class GradientError(NotTested):
    """The gradient function raised an error. Each test decides whether that is a bug."""

    def __init__(self, message: str, is_deliberate: bool = False) -> None:
        super().__init__(message)
        self.is_deliberate = is_deliberate


def run_gradient(program: Program, output: int = -1) -> Outputs:
    """Return the gradient for each input, or None. -1 selects the first differentiable output."""
    output, upstream = _upstream(program, output)
    handles, tensors = program.start(), make_tensors(program)
    program.announce("gradient")
    return _arrays(_backward(program, tensors, handles, output, upstream))


def run_gradient_in_graph(program: Program, shapes: Sequence[PartialShape]) -> Outputs:
    """Trace the op and its gradient for inputs of which only `shapes` is known, and run them."""
    output, upstream = _upstream(program, -1)
    handles, tensors = program.start(), make_tensors(program)
    specs = [tf.TensorSpec(shape, each.dtype) for shape, each in zip(shapes, tensors)]
    function = tf.function(
        lambda *inputs: _backward(program, inputs, handles, output, upstream),
        input_signature=specs,
        autograph=False,
    )
    program.announce("gradient")
    try:
        return _arrays(function(*tensors))
    except tf.errors.OpError as error:
        raise GradientError(f"{type(error).__name__}: {refusal(error)}") from error


def weights_for(size: int) -> Any:
    """Return an upstream gradient. Its values vary, to expose a gradient that ignores it."""
    return 1 + np.sin(np.arange(size) + 1) / 2


def is_differentiable(values: Any) -> bool:
    if values is None or not values.size or values.dtype.names:
        return False
    return bool(dtype_of(values).is_floating or dtype_of(values).is_complex)


def _upstream(program: Program, output: int) -> Tuple[int, Any]:
    """Return the position of the output to differentiate, and its upstream gradient."""
    outputs = run_eagerly(program)
    if output < 0:
        output = next((at for at, each in enumerate(outputs) if is_differentiable(each)), -1)
    if output < 0 or not any(map(is_differentiable, program.inputs)):
        raise NotTested("no floating-point output depends on a floating-point input")
    return output, weights_for(outputs[output].size).astype(outputs[output].dtype)


def _backward(
    program: Program, tensors: Sequence[Any], handles: Dict[str, Any], output: int, upstream: Any
) -> List[Any]:
    watched = [at for at, values in enumerate(program.inputs) if is_differentiable(values)]
    sources = [tensors[position] for position in watched]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(sources)
        y = program.call(tensors, handles)[output]
    try:
        found = tape.gradient(y, sources, tf.reshape(upstream, tf.shape(y)))
        found = [None if each is None else tf.convert_to_tensor(each) for each in found]
    except Exception as error:
        if type(error) is LookupError:
            raise NotTested("no gradient is registered") from error
        is_deliberate = isinstance(error, (NotImplementedError, tf.errors.UnimplementedError))
        raise GradientError(
            f"{type(error).__name__}: {message_of(error)}", is_deliberate
        ) from error
    by_position = dict(zip(watched, found))
    return [by_position.get(position) for position in range(len(tensors))]


def _arrays(gradients: Sequence[Any]) -> Outputs:
    if all(gradient is None for gradient in gradients):
        raise NotTested("it is declared to have no gradient")
    return [None if gradient is None else arrays_of([gradient])[0] for gradient in gradients]
