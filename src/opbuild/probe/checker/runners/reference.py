"""Runs the user's Python reference function in place of an op."""

from typing import Any, Callable, Iterable

import tensorflow as tf

from ..core.comparison import Outputs
from ..core.verdicts import ReferenceFailed
from .program import Program, as_array, constant, message_of


def run_reference(program: Program, reference: Callable[..., Any], has_one_output: bool) -> Outputs:
    """With `has_one_output`, a list is that output's elements. Otherwise it lists the outputs."""
    arguments = reference_arguments(program, map(constant, program.inputs))
    program.announce("reference")
    try:
        result = reference(**arguments)
        results = (
            [result] if has_one_output and isinstance(result, list) else tf.nest.flatten(result)
        )
        return [_as_output(each) for each in results if each is not None]
    except Exception as error:
        raise ReferenceFailed(f"{type(error).__name__}: {message_of(error)}") from error


def reference_arguments(program: Program, inputs: Iterable[Any]) -> Any:
    """Return the op's arguments as a reference takes them: a string attribute is a `str`."""
    return tf.nest.map_structure(_decoded, program.arguments_with(inputs))


def _decoded(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _as_output(value: Any) -> Any:
    output = as_array(value.numpy() if tf.is_tensor(value) else value)
    if output.dtype.kind in "SUO":
        return as_array(tf.constant(value, tf.string).numpy())
    return output
