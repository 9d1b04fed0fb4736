"""Converts the user's examples to scenarios. It runs in a worker, as examples may call ops."""

from typing import Any, Dict, List, Sequence

import tensorflow as tf

from ..core import values
from ..core.scenario import Call, Handle, Scenario, Tensor
from ..core.signature import Argument, Signature
from . import execution
from .definitions import plain_value, signature_of
from .recording import RecordedCall, calls_leading_to, recording

_LARGEST_TENSOR = 10**6
_MOST_EARLIER_CALLS = 200


class InvalidExample(Exception):
    """Raised if an example does not match its op's definition."""


def read(path: str, signatures: Dict[str, Signature]) -> Dict[str, List[Scenario]]:
    """Run the user's examples file, and return the example scenarios of each op."""
    with recording() as recorded:
        function = execution.users_file(path).get("examples")
        if not callable(function):
            raise InvalidExample("the file does not define a function examples()")
        with execution.observer.watching():
            given = function()
    if not isinstance(given, dict):
        raise InvalidExample("examples() must return a dict, with a list of calls for each op")
    scenarios: Dict[str, List[Scenario]] = {}
    for op, examples in given.items():
        if op not in signatures:
            raise InvalidExample(f"the library has no op {op!r}, only {', '.join(signatures)}")
        if not isinstance(examples, (list, tuple)):
            raise InvalidExample(f"the examples of {op} must be a list of dicts")
        for number, example in enumerate(examples, 1):
            try:
                scenarios.setdefault(op, []).append(_scenario(example, signatures[op], recorded))
            except (InvalidExample, TypeError, ValueError) as error:
                raise InvalidExample(f"example {number} of {op}: {error}") from None
    return scenarios


def _scenario(example: Any, signature: Signature, recorded: Sequence[RecordedCall]) -> Scenario:
    _validate(example, signature)
    example = dict(example)
    for argument in signature.handle_inputs:  # A tf.Variable is accepted in place of its handle.
        members = [getattr(each, "handle", each) for each in _members(example, argument)]
        example[argument.name] = members if argument.length_attribute else members[0]
    handles = [each for argument in signature.handle_inputs for each in _members(example, argument)]
    earlier = calls_leading_to(handles, recorded)
    if len(earlier) > _MOST_EARLIER_CALLS:
        raise InvalidExample(f"its handles are used by more than {_MOST_EARLIER_CALLS} calls")
    replayed = [_replayed(call, earlier) for call in earlier]
    return Scenario(_call(example, signature, earlier), tuple(replayed))


def _replayed(call: RecordedCall, earlier: Sequence[RecordedCall]) -> Call:
    signature = signature_of(call.op, [])
    if signature.obstacle():
        raise InvalidExample(f"a handle comes from {call.op}, which the checker cannot call again")
    example = {name: value for name, value in call.attributes.items() if value is not None}
    inputs = list(call.inputs)
    for argument in signature.inputs:
        if argument.length_attribute:
            length = example[argument.length_attribute]
            count = length if isinstance(length, int) else len(length)
            example[argument.name], inputs = inputs[:count], inputs[count:]
        else:
            example[argument.name] = inputs.pop(0)
    return _call(example, signature, earlier)


def _call(example: Dict[str, Any], signature: Signature, earlier: Sequence[RecordedCall]) -> Call:
    tensors, handles = [], []
    for argument in signature.inputs:
        for member in _members(example, argument):
            if getattr(member, "dtype", None) in (tf.resource, tf.variant) or argument.is_handle:
                handles.append(_handle(argument.name, member, earlier))
            else:
                tensors.append(_tensor(argument.name, member, _dtype(argument, example, signature)))
    attributes = signature.defaults
    for name in signature.attributes.keys() & example.keys():
        attributes[name] = plain_value(example[name], signature.attributes[name])
    return Call(signature.name, tuple(tensors), attributes, signature.lists, tuple(handles))


def _members(example: Dict[str, Any], argument: Argument) -> List[Any]:
    return list(example[argument.name]) if argument.length_attribute else [example[argument.name]]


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
    names += [name for name in signature.attributes if name not in signature.defaults]
    for name in names:
        if name not in example:
            raise InvalidExample(f"the value for {name} is missing")


def _handle(name: str, value: Any, earlier: Sequence[RecordedCall]) -> Handle:
    for position, call in enumerate(earlier):
        for index, output in enumerate(call.outputs):
            if output is value:
                return Handle(name, position, index)
    raise InvalidExample(f"{name} must be a handle that an eager call in this file has returned")


def _dtype(argument: Argument, example: Dict[str, Any], signature: Signature) -> Any:
    """Return an input's dtype: the declared one, or else an array's, or else one the op allows."""
    name = argument.type_attribute
    if argument.dtype or signature.all_attributes[name].is_list:
        return argument.dtype or None
    if name in example:
        return tf.as_dtype(example[name])
    sharing = [example[other.name] for other in signature.inputs if other.type_attribute == name]
    dtypes = [value.dtype for value in tf.nest.flatten(sharing) if hasattr(value, "dtype")]
    dtypes.append(tf.convert_to_tensor(next(iter(tf.nest.flatten(sharing)), 0.0)).dtype)
    allowed = signature.all_attributes[name].allowed
    dtypes += map(tf.as_dtype, ["float32", "int64", *map(str, allowed)])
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
