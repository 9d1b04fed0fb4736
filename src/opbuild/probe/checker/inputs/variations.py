"""Derives ordinary calls from a valid call: calls that a user might make. An op may reject them."""

import itertools
from typing import Any, Iterator, List, Sequence

from ..core import values
from ..core.scenario import Call, Scenario, Tensor
from ..core.signature import Attribute, Signature
from .sizes import Accepts, AxisGroup

_INSERTED_SIZE = 3
_SIZES_FOR_EARLIER_CALLS = (3, 1, 0, 67)
_SMALL_INTEGERS = ((2, 0, 1), (2, 3), (2,))
_HIGHEST_RANK = 5
# The squares of fractions times this exceed the largest float16, but the numbers themselves do not.
_MAGNIFICATION = 512
_DISTINCT_KEYS = 2039


def of_elements(call: Call) -> Iterator[Call]:
    for position, tensor in enumerate(call.tensors):
        for elements in values.varied(tensor.dtype, position):
            yield call.changed([position], values=elements)
    # Give an input the previous input's elements, as when a prediction equals its label.
    for position, (previous, tensor) in enumerate(zip(call.tensors, call.tensors[1:]), 1):
        if previous.dtype == tensor.dtype and previous.values != tensor.values:
            yield call.changed([position], values=previous.values)


def of_attributes(call: Call, signature: Signature) -> Iterator[Call]:
    with_signs = call
    for position in _float_positions(call):
        with_signs = with_signs.changed([position], values=values.varied("float32", position)[0])
    for name, value in call.attributes.items():
        for other in _other_values(signature.attributes[name], value):
            yield call.with_attribute(name, other)
        if isinstance(value, float) and with_signs != call:  # As for the slope of a leaky ReLU.
            yield with_signs.with_attribute(name, value / 2 or 0.5)


def of_earlier_calls(scenario: Scenario) -> Iterator[Scenario]:
    """Yield scenarios whose handles hold more or less data, with and without the last call's."""

    def resized(call: Call, size: int) -> Call:
        return call.resized([axis for axis in call.axes if axis[1] == 0], size)

    for size in _SIZES_FOR_EARLIER_CALLS:
        other = scenario._replace(earlier=tuple(resized(call, size) for call in scenario.earlier))
        if other != scenario:
            yield other
        if other != scenario and scenario.call.axes:
            yield other.with_call(resized(scenario.call, size))


def of_one_more_axis(call: Call) -> Iterator[Call]:
    """Yield calls in which some inputs have one more axis after the first, as an image has."""
    ranks = [tensor.rank for tensor in call.tensors]
    if not 0 < max(ranks, default=0) < _HIGHEST_RANK:
        return
    highest = [position for position, rank in enumerate(ranks) if rank == max(ranks)]
    not_scalar = [position for position, rank in enumerate(ranks) if rank]
    for positions in [highest, not_scalar, *map(call.positions_of, call.input_names)]:
        raised = call
        for position in set(positions).intersection(not_scalar):
            first, *rest = call.tensors[position].shape
            raised = raised.changed([position], shape=(first, _INSERTED_SIZE, *rest))
        if raised != call:
            yield raised


def with_larger_integers(call: Call, accepts: Accepts) -> Call:
    """Replace integer inputs of only 0 and 1. With such a length, most loops do nothing."""
    for position, tensor in enumerate(call.tensors):
        if tensor.dtype in values.INTEGERS and set(tensor.values) <= {0, 1}:
            changed = (call.changed([position], values=each) for each in _SMALL_INTEGERS)
            call = next(filter(accepts, changed), call)
    return call


def magnified(call: Call) -> Call:
    for position in _float_positions(call):
        elements = tuple(
            round(_MAGNIFICATION * value, 2) for value in call.tensors[position].values
        )
        call = call.changed([position], values=elements)
    return call


def sibling(call: Call, number: int, accepts: Accepts, with_new_keys: bool = False) -> Call:
    """Return a call of the same shapes and attributes, with other elements wherever possible.

    Each `number` from 1 to 3 gives other elements. `with_new_keys` tries thousands of distinct
    integers and strings, which make a table or a cache grow.
    """
    for position, tensor in enumerate(call.tensors):
        keys = _keys(tensor, number) if with_new_keys else ()
        others = [*keys, *_others(tensor, number)]
        changed = (call.changed([position], values=each) for each in others)
        call = next(filter(accepts, changed), call)
    return call


def neighbours(call: Call, signature: Signature, groups: Sequence[AxisGroup]) -> Iterator[Call]:
    """Yield calls that differ in only one attribute, one input's elements, or one or two sizes."""
    for name, value in call.attributes.items():
        for other in _other_values(signature.attributes[name], value)[-1:]:
            yield call.with_attribute(name, other)
        if isinstance(value, float) and value:
            yield call.with_attribute(name, value / 2)
    for position, tensor in enumerate(call.tensors):
        yield call.changed([position], values=next(_others(tensor, 3)))
    for group in groups:
        yield call.resized(group, call.size_of(group[0]) + 1)
    for one, other in zip(groups, groups[1:]):  # The number of elements stays the same.
        yield call.resized(one, call.size_of(other[0])).resized(other, call.size_of(one[0]))


def most_different(
    call: Call, signature: Signature, groups: Sequence[AxisGroup], accepts: Accepts
) -> Call:
    """Return a valid call with as many other attributes, elements and sizes as possible."""
    for name, value in call.attributes.items():
        others = _other_values(signature.attributes[name], value)
        call = next(filter(accepts, (call.with_attribute(name, each) for each in others)), call)
    for position, tensor in enumerate(call.tensors):
        choices = itertools.chain(values.varied(tensor.dtype, position), _others(tensor, 1))
        changed = (call.changed([position], values=each) for each in choices)
        call = next(filter(accepts, changed), call)
    for group in groups:
        larger = call.resized(group, call.size_of(group[0]) + 2)
        call = larger if accepts(larger) else call
    return call


def _keys(tensor: Tensor, number: int) -> Iterator[values.Values]:
    keys = range(number * _DISTINCT_KEYS, (number + 1) * _DISTINCT_KEYS)
    if tensor.size > _DISTINCT_KEYS and tensor.dtype in ("int32", "int64"):
        yield tuple(keys)
    if tensor.size > _DISTINCT_KEYS and tensor.dtype == "string":
        yield tuple(tensor.values[0] + b"%d" % key for key in keys)


def _others(tensor: Tensor, number: int) -> Iterator[values.Values]:
    """Yield other elements for a tensor, from the most different to the most likely to be valid."""
    own = tensor.values
    if tensor.dtype == "string":
        yield tuple(text + b"x" * number for text in own)
    if tensor.dtype in values.FLOATS and number < 3:
        yield values.varied(tensor.dtype, number)[number - 1]
    if tensor.dtype in values.FLOATS + values.COMPLEX:
        scaled = tuple(value * (1 - number / 8) for value in own)
        yield scaled[number:] + scaled[:number]
        yield scaled
    else:
        yield (own[number % len(own)],) * number + own


def _other_values(attribute: Attribute, value: Any) -> List[Any]:
    if attribute.is_list:
        return [[number + 1 for number in value]] if attribute.kind == "int" and value else []
    if attribute.kind == "bool":
        return [not value]
    if attribute.kind in ("int", "float"):
        return [value + 1, value + 2]
    if attribute.kind == "string":
        return [other for other in attribute.allowed if other != value]
    return []


def _float_positions(call: Call) -> List[int]:
    return [index for index, tensor in enumerate(call.tensors) if tensor.dtype in values.FLOATS]
