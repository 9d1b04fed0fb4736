"""Converts TensorFlow's definitions of ops and kernels to a `Signature`."""

from typing import Any, Sequence

import tensorflow as tf

from ...registry import dtype_name
from ..core.scenario import DType
from ..core.signature import Argument, Attribute, Kernel, Signature

_FIELDS = {"int": "i", "float": "f", "bool": "b", "string": "s", "type": "type", "shape": "shape"}


def signature_of(op: str, kernels: Sequence[Any]) -> Signature:
    """`kernels` are the KernelDefs to check. Raise ValueError if no op has this name."""
    from tensorflow.python.framework import op_def_registry

    definition = op_def_registry.get(op)
    if definition is None:
        raise ValueError(f"a handle comes from a function, and not from an op: {op}")
    return Signature(
        op,
        [_argument(argument) for argument in definition.input_arg],
        [_argument(argument) for argument in definition.output_arg],
        {attribute.name: _attribute(attribute) for attribute in definition.attr},
        [_kernel(each) for each in kernels if not each.label and "_JIT" not in each.device_type],
        definition.is_stateful,
    )


def plain_value(value: Any, attribute: Attribute) -> Any:
    """Convert an attribute's value, in any form that TensorFlow takes, to plain data."""
    if attribute.is_list:
        return [plain_value(element, attribute._replace(is_list=False)) for element in value]
    if attribute.kind == "type":
        return DType(tf.as_dtype(value).name)
    if attribute.kind == "string":
        return tf.compat.as_bytes(value)
    if attribute.kind == "shape":
        shape = tf.TensorShape(value)
        return None if shape.rank is None else shape.as_list()
    if attribute.kind == "float":
        return float(f"{float(value):.7g}")  # An attribute is a float32.
    if int(value) != value:
        raise ValueError(f"{value!r} is not of type {attribute.kind}")
    return bool(value) if attribute.kind == "bool" else int(value)


def _argument(argument: Any) -> Argument:
    return Argument(
        argument.name,
        dtype_name(argument.type) if argument.type else "",
        argument.type_attr or argument.type_list_attr,
        argument.number_attr or argument.type_list_attr,
        argument.is_ref,
    )


def _attribute(definition: Any) -> Attribute:
    allowed = definition.allowed_values.list
    attribute = Attribute(
        definition.name,
        kind=definition.type.replace("list(", "").rstrip(")"),
        is_list=definition.type.startswith("list("),
        has_default=definition.HasField("default_value"),
        minimum=definition.minimum if definition.has_minimum else None,
        allowed=(*allowed.s, *(DType(dtype_name(number)) for number in allowed.type)),
    )
    if not attribute.has_default or attribute.kind not in _FIELDS:
        return attribute
    holder = definition.default_value.list if attribute.is_list else definition.default_value
    value = getattr(holder, _FIELDS[attribute.kind])
    if attribute.kind == "type" and value == 0:  # DT_INVALID, which has no Python name.
        return attribute._replace(has_default=False)
    return attribute._replace(default=plain_value(value, attribute))


def _kernel(kernel: Any) -> Kernel:
    constraints = {
        constraint.name: list(map(dtype_name, constraint.allowed_values.list.type))
        for constraint in kernel.constraint
    }
    return Kernel(kernel.device_type, constraints)
