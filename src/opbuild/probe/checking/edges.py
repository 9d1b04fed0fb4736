"""Derives more test calls from a valid call: ordinary variations and edge cases."""

from typing import Any, Dict, Iterator, List, NamedTuple, Sequence

import tensorflow as tf

from . import values
from .calls import Call
from .signature import Signature, element_type, is_list
from .sizes import AxisGroup

_LONGEST_TO_SPELL_OUT = 4096
# 64 ends exactly at an allocation's boundary. The two primes never divide evenly among threads.
_LARGE_SIZES = (64, 1031, 16411)
_LARGEST_CALL = 2**18
_ODD_ATTRIBUTES: Dict[str, List[Any]] = {
    "int": [0, -1, 100],
    "float": [0.0, -1.0],
    "string": [b"", b"?"],
    "shape": [[], [0], None],
}


class Edge(NamedTuple):
    call: Call
    label: str
    """What is special about the call, as a phrase: "an empty x"."""


def ordinary(call: Call, signature: Signature) -> Iterator[Edge]:
    """Yield calls with other elements and attributes, such as a user might make."""
    with_signs = call
    for position, tensor in enumerate(call.tensors):
        for elements in values.varied(tensor.dtype, position):
            yield Edge(call.changed([position], values=elements), "")
            if tensor.dtype in values.FLOATS:
                with_signs = with_signs.changed([position], values=elements)
    for name, value in call.attributes.items():
        kind = signature.attributes[name].type
        others: List[Any] = []
        if kind == "bool":
            others = [not value]
        elif kind in ("int", "float"):
            others = [value + 1, value + 2]
        elif kind == "string":
            others = [other for other in signature.allowed_values(name) if other != value]
        for other in others:
            yield Edge(call.with_attribute(name, other), "")
        if kind == "float" and with_signs != call:  # As for the slope of a leaky ReLU.
            yield Edge(with_signs.with_attribute(name, value / 2 or 0.5), "")


def of_shapes(call: Call, groups: Sequence[AxisGroup]) -> Iterator[Edge]:
    """Yield calls with empty tensors, wrong ranks and mismatched sizes."""
    for group in groups:
        yield Edge(call.resized(group, 0), f"an empty tensor for {call.label(group[0][0])}")
        yield Edge(call.resized(group, 1), "a size of 1")
    for position in _representatives(call):
        yield from _other_shapes(call, position)
    for name in sorted(call.lists):
        dropped = call.positions_of(name)
        for length in (0, 1):
            kept = [each for at, each in enumerate(call.tensors) if at not in dropped[length:]]
            yield Edge(call._replace(tensors=tuple(kept)), f"a list of {length} for {name}")


def _other_shapes(call: Call, position: int) -> Iterator[Edge]:
    name, tensor = call.label(position), call.tensors[position]
    if not tensor.rank:
        yield Edge(call.changed([position], shape=(0,)), f"an empty tensor for {name}")
    for axis in range(tensor.rank):
        yield Edge(call.resized([(position, axis)], 0), f"an empty tensor for {name}")
    for rank in sorted({0, 1, tensor.rank - 1, tensor.rank + 1} - {-1, tensor.rank}):
        shape = (*tensor.shape, 2)[:rank]
        yield Edge(call.changed([position], shape=shape), f"rank {rank} for {name}")
    for axis, size in enumerate(tensor.shape):
        for other in sorted({1, size + 1} - {size}):
            yield Edge(call.resized([(position, axis)], other), f"another size for {name}")


def of_values(call: Call, signature: Signature) -> Iterator[Edge]:
    """Yield calls with zero, negative and other unusual elements and attributes."""
    for position in _representatives(call):
        name, dtype = call.label(position), call.tensors[position].dtype
        label = "empty strings" if dtype == "string" else "zeros"
        yield Edge(call.changed([position], values=(values.zero(dtype),)), f"{label} in {name}")
        if values.is_signed(dtype):
            yield Edge(call.changed([position], values=(-1,)), f"negative values in {name}")
        if dtype in values.INTEGERS:
            yield Edge(_with_last(call, position, 100), f"a large value in {name}")
    for name, value in call.attributes.items():
        attribute = signature.attributes[name]
        odd = _ODD_ATTRIBUTES.get(element_type(attribute), [])
        if is_list(attribute):
            odd = [[element] * (len(value) or 1) for element in odd]
            odd += [[], value[:-1], value + value[:1]]
        for other in odd:
            yield Edge(call.with_attribute(name, other), f"{name}={other!r}")


def ladders_of_values(call: Call, signature: Signature) -> Iterator[List[Edge]]:
    """Yield series of calls. In each series, one element or attribute grows in magnitude."""
    for position in _representatives(call):
        name, dtype = call.label(position), call.tensors[position].dtype
        for sign in (1, -1) if values.is_signed(dtype) else (1,):
            numbers = [sign * number for number in values.huge(dtype)]
            yield [
                Edge(_with_last(call, position, each), f"a huge value in {name}")
                for each in numbers
            ]
        if dtype in values.FLOATS:
            yield [Edge(_with_last(call, position, float("nan")), f"NaN in {name}")]
    for name, value in call.attributes.items():
        attribute = signature.attributes[name]
        dtype = {"int": "int64", "float": "float32"}.get(element_type(attribute), "")
        if signature.counts_outputs(name):  # TensorFlow would create that many outputs.
            continue
        for sign in (1, -1):
            others: List[Any] = [sign * number for number in values.huge(dtype)]
            if is_list(attribute):
                others = [[*value[:-1], number] for number in others]
            yield [Edge(call.with_attribute(name, other), f"a huge {name}") for other in others]


def ladders_of_sizes(call: Call, groups: Sequence[AxisGroup]) -> Iterator[List[Edge]]:
    """For each group of axes, yield a series of calls with increasing sizes."""
    for group in groups:
        calls = [call.resized(group, size) for size in _LARGE_SIZES]
        yield [Edge(larger, "") for larger in calls if larger.size <= _LARGEST_CALL]


def is_beyond_memory(call: Call) -> bool:
    """Return whether a call contains a number of 2**40 or more: too many bytes for any machine."""
    numbers = tf.nest.flatten([[tensor.values for tensor in call.tensors], call.attributes])
    return any(isinstance(number, (int, float)) and abs(number) >= 2**40 for number in numbers)


def _representatives(call: Call) -> List[int]:
    """Return the position of each input, and of the first and last member of each list."""
    positions = set()
    for tensor in call.tensors:
        members = call.positions_of(tensor.name)
        positions.update([members[0], members[-1]])
    return sorted(positions)


def _with_last(call: Call, position: int, value: Any) -> Call:
    """Change only the last element, so sorted splits stay sorted and shapes do not overflow."""
    if 0 < call.tensors[position].size <= _LONGEST_TO_SPELL_OUT:
        return call.with_element(position, -1, value)
    return call.changed([position], values=(value,))
