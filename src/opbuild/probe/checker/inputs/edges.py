"""Derives edge cases from a valid call. The op may reject each one, but must not crash."""

from typing import Any, Dict, Iterator, List, NamedTuple, Sequence

from ..core import values
from ..core.scenario import Call
from ..core.signature import Signature
from .sizes import AxisGroup

_LONGEST_TO_SPELL_OUT = 4096
_LARGEST_INPUT = 2**25
# The sizes double, so if a kernel multiplies them by a large number, one product is a negative int.
_OVERSIZES = [3 * 2**exponent for exponent in range(14, 24)]
_ODD_ATTRIBUTES: Dict[str, List[Any]] = {
    "int": [0, -1, 100],
    "float": [0.0, -1.0],
    "string": [b"", b"?"],
    "shape": [[], [0], None],
}


class Edge(NamedTuple):
    call: Call
    label: str = ""
    """What is special about the inputs, as a phrase: "an empty tensor for x"."""


def of_shapes(call: Call, groups: Sequence[AxisGroup]) -> Iterator[Edge]:
    """Yield calls with empty tensors, wrong ranks and mismatched sizes."""
    for group in groups:
        yield Edge(call.resized(group, 0), f"an empty tensor for {call.label(group[0][0])}")
        yield Edge(call.resized(group, 1), "a size of 1")
    for position in _representatives(call):
        yield from _other_shapes(call, position)
    for name in sorted(call.lists.intersection(call.input_names)):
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


def of_limits(call: Call) -> Iterator[Edge]:
    """Yield calls in which an index equals a size, and so is too large by one."""
    limits = {call.size_of(axis) for axis in call.axes} | {each.size for each in call.tensors}
    limits |= {value for value in call.attributes.values() if type(value) is int}
    for position in _representatives(call):
        dtype = call.tensors[position].dtype
        for limit in sorted(limits) if dtype in values.INTEGERS else ():
            if values.fits(dtype, limit):
                label = f"the value {limit} in {call.label(position)}"
                yield Edge(_with_last(call, position, limit), label)
    limits |= {tensor.rank for tensor in call.tensors}
    for name, value in call.attributes.items():
        for limit in sorted(limits - {value}) if type(value) is int else ():
            yield Edge(call.with_attribute(name, limit))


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
        odd = _ODD_ATTRIBUTES.get(attribute.kind, [])
        if attribute.is_list:
            odd = [[element] * (len(value) or 1) for element in odd]
            odd += [[], value[:-1], value + value[:1]]
        for other in odd:
            yield Edge(call.with_attribute(name, other))


def ladders_of_values(call: Call, signature: Signature) -> Iterator[List[Edge]]:
    """Yield series of calls. In each series, one element or attribute grows in magnitude."""
    for position in _representatives(call):
        name, dtype = call.label(position), call.tensors[position].dtype
        for sign in (1, -1) if values.is_signed(dtype) else (1,):
            calls = [_with_last(call, position, sign * number) for number in values.huge(dtype)]
            yield [Edge(huge, f"a huge value in {name}") for huge in calls]
        if dtype in values.FLOATS:
            yield [Edge(_with_last(call, position, float("nan")), f"NaN in {name}")]
    for name, value in call.attributes.items():
        attribute = signature.attributes[name]
        dtype = {"int": "int64", "float": "float32"}.get(attribute.kind, "")
        if signature.counts_outputs(name):  # TensorFlow would create that many outputs.
            continue
        for sign in (1, -1):
            others: List[Any] = [sign * number for number in values.huge(dtype)]
            if attribute.is_list:
                others = [[*value[:-1], number] for number in others]
            yield [Edge(call.with_attribute(name, other)) for other in others]


def oversized(call: Call, group: AxisGroup) -> Iterator[Edge]:
    """Yield larger and larger calls, in which a size that is held in an `int` may overflow."""
    positions = sorted({position for position, _ in group})
    if any(call.tensors[position].dtype == "string" for position in positions):
        return
    for size in _OVERSIZES:
        huge = call.changed(positions, values=(0,)).resized(group, size)
        if huge.size <= _LARGEST_INPUT:
            shape = list(huge.tensors[positions[0]].shape)
            yield Edge(huge, f"the shape {shape} for {call.label(positions[0])}")


def _representatives(call: Call) -> List[int]:
    """Return the position of each input, and of the first and last member of each list."""
    positions = set()
    for name in call.input_names:
        members = call.positions_of(name)
        positions.update([members[0], members[-1]])
    return sorted(positions)


def _with_last(call: Call, position: int, value: Any) -> Call:
    """Change only the last element, so sorted splits stay sorted and shapes do not overflow."""
    if 0 < call.tensors[position].size <= _LONGEST_TO_SPELL_OUT:
        return call.with_element(position, -1, value)
    return call.changed([position], values=(value,))
