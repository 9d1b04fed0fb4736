"""Prints scenarios as Python source."""

import keyword
from typing import Any, Callable, Dict, List

import numpy as np

from .scenario import Call, Handle, Scenario, Tensor

_LONGEST_LITERAL = 24
# TensorFlow's wrapper generator renames parameters that are Python 2 keywords.
_RESERVED = {*keyword.kwlist, "exec", "print"} - {"async", "await", "nonlocal"}


def raw_name(op: str) -> str:
    """Return the name of the op's Python function that takes only keyword arguments."""
    return op.replace(">", "_")


def parameter_name(argument: str) -> str:
    """Return the Python parameter name of an input or attribute: `in` becomes `in_`."""
    return argument + "_" if argument in _RESERVED else argument


def calls_text(scenario: Scenario) -> str:
    """Return a scenario as plain TensorFlow calls, for a person to read."""
    lines = earlier_calls(scenario, lambda op: op, "tf.nest.flatten")
    arguments = assignments(_all_arguments(scenario.call), constant_text)
    lines += [f"{scenario.call.op}(", *(f"    {each}," for each in arguments), ")"]
    return "\n".join(lines)


def earlier_calls(
    scenario: Scenario, function_name: Callable[[str], str], flatten: str
) -> List[str]:
    """Return a statement for each earlier call. `flatten` names a function that lists outputs."""
    lines = []
    for position, call in enumerate(scenario.earlier):
        arguments = ", ".join(assignments(_all_arguments(call), constant_text))
        lines.append(f"made_{position} = {flatten}({function_name(call.op)}({arguments}))")
    return lines


def assignments(arguments: Dict[str, Any], tensor_text: Callable[[Tensor], str]) -> List[str]:
    """Return each argument as `name=value`."""
    return [
        f"{parameter_name(name)}={literal(each, tensor_text)}" for name, each in arguments.items()
    ]


def constant_text(tensor: Tensor) -> str:
    if not tensor.size:
        return f"tf.zeros({list(tensor.shape)}, tf.{tensor.dtype})"
    if tensor.size > _LONGEST_LITERAL:
        values = literal(list(tensor.values[: tensor.size]))
        if tensor.dtype == "string":  # NumPy's own strings lose their trailing null bytes.
            values = f"np.array({values}, object)"
        values = f"np.resize({values}, {list(tensor.shape)})"
    else:
        values = literal(np.array(tensor.elements, object).reshape(tensor.shape).tolist())
    return f"tf.constant({values}, tf.{tensor.dtype})"


def array_text(tensor: Tensor) -> str:
    """Return a call of `runners.program.array`."""
    values = literal(list(tensor.values[: tensor.size]))
    return f"array({values}, tf.{tensor.dtype}, {list(tensor.shape)})"


def literal(value: Any, tensor_text: Callable[[Tensor], str] = constant_text) -> str:
    if isinstance(value, Tensor):
        return tensor_text(value)
    if isinstance(value, Handle):
        return f"made_{value.call}[{value.output}]"
    if isinstance(value, list):
        return "[" + ", ".join(literal(member, tensor_text) for member in value) + "]"
    if isinstance(value, (float, complex)) and not np.isfinite(value):
        return f"{type(value).__name__}('{value}')"
    return ascii(value)


def _all_arguments(call: Call) -> Dict[str, Any]:
    return {**call.handle_inputs(), **call.data_inputs(), **call.attributes}
