"""Converts the user's examples to calls. It runs in a worker, as examples may create tensors."""

import os
import runpy
import sys
from typing import Any, Dict, List

import numpy as np
import tensorflow as tf

from ..registry import dtype_name
from . import values
from .calls import Call, DType, Tensor
from .signature import Signature, element_type, is_list

_LARGEST_TENSOR = 10**6


class InvalidExample(Exception):
    """Raised if an example does not match its op's definition."""


def read(path: str, signatures: Dict[str, Signature]) -> Dict[str, List[Call]]:
    """Run the user's examples file, and return the example calls of each op."""
    sys.path.insert(0, os.path.dirname(path))
    function = runpy.run_path(path).get("examples")
    if not callable(function):
        raise InvalidExample("the file does not define a function examples()")
    given = function()
    if not isinstance(given, dict):
        raise InvalidExample("examples() must return a dict, with a list of calls for each op")
    calls: Dict[str, List[Call]] = {}
    for op, examples in given.items():
        if op not in signatures:
            raise InvalidExample(f"the library has no op {op!r}, only {', '.join(signatures)}")
        if not isinstance(examples, (list, tuple)):
            raise InvalidExample(f"the examples of {op} must be a list of dicts")
        for number, example in enumerate(examples, 1):
            try:
                calls.setdefault(op, []).append(_call(example, signatures[op]))
            except (InvalidExample, TypeError, ValueError) as error:
                raise InvalidExample(f"example {number} of {op}: {error}") from None
    return calls


def _call(example: Any, signature: Signature) -> Call:
    _validate(example, signature)
    tensors = []
    for argument in signature.inputs:
        dtype = _dtype(argument, example, signature)
        members = example[argument.name]
        if argument.name not in signature.lists:
            members = [members]
        tensors += [_tensor(argument.name, member, dtype) for member in members]
    attributes = signature.defaults()
    for name in signature.attributes.keys() & example.keys():
        attributes[name] = _attribute(example[name], signature.attributes[name])
    return Call(tuple(tensors), frozenset(signature.lists), attributes)


def _validate(example: Any, signature: Signature) -> None:
    if not isinstance(example, dict):
        raise InvalidExample("an example must be a dict, with a value for each input and attribute")
    if signature.obstacle():
        raise InvalidExample(f"an example cannot supply {signature.obstacle()}")
    names = [argument.name for argument in signature.inputs]
    for name in example:
        if name not in names and name not in signature.all_attributes:
            known = ", ".join([*names, *signature.attributes])
            raise InvalidExample(f"the op has no input or attribute {name!r}, only {known}")
    for name, attribute in signature.attributes.items():
        if not attribute.HasField("default_value"):
            names.append(name)
    for name in names:
        if name not in example:
            raise InvalidExample(f"the value for {name} is missing")


def _dtype(argument: Any, example: Dict[str, Any], signature: Signature) -> Any:
    """Return an input's dtype: the declared one, or else an array's, or else one the op allows."""
    if argument.type:
        return dtype_name(argument.type)
    name = argument.type_attr
    if not name:
        return None
    if name in example:
        return example[name]
    sharing = [example[other.name] for other in signature.inputs if other.type_attr == name]
    dtypes = [value.dtype for value in tf.nest.flatten(sharing) if hasattr(value, "dtype")]
    dtypes.append(tf.convert_to_tensor(next(iter(tf.nest.flatten(sharing)), 0.0)).dtype)
    dtypes += map(tf.as_dtype, ["float32", "int64", *map(str, signature.allowed_values(name))])
    allowed = signature.allowed_values(name)
    for dtype in dtypes:
        if getattr(dtype, "kind", "") in ("S", "U", "O"):
            return tf.string
        if not allowed or tf.as_dtype(dtype).name in allowed:
            return dtype
    return None


def _tensor(name: str, value: Any, dtype: Any) -> Tensor:
    if tf.is_tensor(value):
        value = value.numpy()
    tensor = tf.constant(value, dtype)
    if tensor.dtype.name not in values.DTYPES:
        raise InvalidExample(f"{name} has the unsupported dtype {tensor.dtype.name}")
    if tensor.shape.num_elements() > _LARGEST_TENSOR:
        raise InvalidExample(f"{name} has more than {_LARGEST_TENSOR:,} elements")
    shape, dtype = tuple(tensor.shape.as_list()), tensor.dtype.name
    if dtype == "bfloat16":
        tensor = tf.cast(tensor, tf.float32)
    elements = tf.reshape(tensor, [-1]).numpy().tolist()
    return Tensor(name, dtype, shape, tuple(elements) or values.plain(dtype, seed=0))


def _attribute(value: Any, attribute: Any) -> Any:
    kind = element_type(attribute)
    if is_list(attribute):
        return [_element(element, kind) for element in value]
    return _element(value, kind)


def _element(value: Any, kind: str) -> Any:
    if kind == "type":
        return DType(tf.as_dtype(value).name)
    if kind == "string":
        return tf.compat.as_bytes(value)
    if kind == "shape":
        shape = tf.TensorShape(value)
        return None if shape.rank is None else shape.as_list()
    number = np.asarray(value).item()
    if not isinstance(number, (int, float)):
        raise InvalidExample(f"{value!r} is not of type {kind}")
    return number
