"""The ways in which the search can modify a call that the op rejected."""

import itertools
import random
import re
from typing import Any, Iterator, List, NamedTuple, Sequence

import numpy as np

from ..core import values
from ..core.scenario import Call, Shape
from ..core.signature import FIRST_SIZE, Signature

RANKS = (1, 0, 2, 3, 4, 5)

_USUAL_SIZES = (1, 3, 4)
_USUAL_NUMBERS = (1, 2, 0, 3, 4)
_USUAL_FRACTIONS = (0.5, 1.0, 0.0, 2.0)
_USUAL_TEXTS = (b"1", b"", b"a b")
_LARGEST_SIZE = 1024
_HIGHEST_RANK_FROM_A_HINT = 8
_MOST_INTEGER_ATTRIBUTES = 4
_MOST_WORDS = 12
_RANK_WORDS = {"scalar": 0, "one element": 0, "vector": 1, "matri": 2}
_ABOUT_SHAPES = re.compile(
    r"rank|dim|\d-?d\b|scalar|vector|matri|shape|size|length|channel|\[", re.I
)


class Hints(NamedTuple):
    """The names, numbers and words that an error message mentions."""

    names: List[str]
    """The names of inputs and attributes."""
    numbers: List[int]
    words: List[bytes]
    """Candidate values for a string argument, with the likeliest first."""
    is_about_shapes: bool

    @classmethod
    def of(cls, error: str, call: Call) -> "Hints":
        normalised = " " + re.sub(r"[\W_]+", " ", error.lower()) + " "
        names = []
        for name in (*call.input_names, *call.attributes):
            if " " + name.lower().replace("_", " ") + " " in normalised:
                names.append(name)
        numbers = [rank for word, rank in _RANK_WORDS.items() if word in normalised]
        numbers += [int(digits) for digits in re.findall(r"\d{1,9}", error)]
        words = re.findall(r"(?<=['\"`])\w+(?=['\"`])|\b[A-Z][A-Z\d_]+\b", error, re.ASCII)
        words += reversed(re.findall(r"\w+", error, re.ASCII))
        texts = [word.encode() for word in _distinct(words)[:_MOST_WORDS]]
        return cls(names, _distinct(numbers)[:6], texts, bool(_ABOUT_SHAPES.search(error)))


def suggested(call: Call, hints: Hints, signature: Signature) -> Iterator[Call]:
    """Yield calls that change the arguments named in an error, using the error's numbers."""
    names = hints.names or call.input_names
    inputs = [name for name in names if name not in call.attributes]
    for name in names:
        if name in call.attributes:
            yield from _attribute_changes(call, name, hints, signature)
    if hints.is_about_shapes:
        ranks = [number for number in hints.numbers if number <= _HIGHEST_RANK_FROM_A_HINT]
        yield from _rank_changes(call, inputs, ranks)
        yield from _size_changes(call, inputs, hints.numbers)
        yield from _shapes_from_attributes(call, inputs)
    for name in inputs:
        if name in hints.names:
            yield from _value_changes(call, name, hints)


def every(call: Call, hints: Hints, signature: Signature) -> Iterator[Call]:
    """Yield every call that differs by one change. Inputs that the error names come first."""
    inputs = sorted(call.input_names, key=lambda name: name not in hints.names)
    yield from of_all_ranks(call, hints)
    yield from _rank_changes(call, inputs, RANKS)
    for name in inputs:
        yield from _value_changes(call, name, hints)
    for name in call.attributes:
        yield from _attribute_changes(call, name, hints, signature)
    sizes = _distinct([*hints.numbers, *_sizes_from_attributes(call), *_USUAL_SIZES])
    yield from _size_changes(call, inputs, sizes)
    yield from _shapes_from_attributes(call, inputs)
    yield from _uniform_sizes(call, signature)
    yield from _rank_and_size_changes(call, inputs, hints.numbers[:2])
    for length in _distinct([1, 3, *hints.numbers]):
        yield from _length_changes(call, length)


def of_all_ranks(call: Call, hints: Hints) -> Iterator[Call]:
    """Yield calls in which all inputs have the same rank."""
    ranks = _distinct([*(number for number in hints.numbers if number in RANKS), *RANKS])
    return (_with_rank(call, call.input_names, rank) for rank in ranks)


def at_random(call: Call, hints: Hints, signature: Signature, rng: random.Random) -> Call:
    """Return a call with several random changes, for checks that no single change can pass."""
    if rng.random() < (0.6 if hints.is_about_shapes else 0.2):
        for name in call.input_names:
            if rng.random() < 0.75:
                call = _with_rank(call, [name], rng.choice(RANKS[:-1]))
        return call
    for _ in range(rng.randint(2, 3)):
        name = rng.choice([*call.input_names, *call.attributes, ""])
        if name in call.attributes:
            choices = list(_attribute_changes(call, name, hints, signature))
        elif name and rng.random() < 0.5:
            choices = list(_value_changes(call, name, hints))
        else:
            size = rng.choice([*hints.numbers, *_USUAL_SIZES, 8])
            choices = list(_size_changes(call, [name] if name else call.input_names, [size]))
        call = rng.choice(choices or [call])
    return call


def _rank_changes(call: Call, inputs: Sequence[str], ranks: Sequence[int]) -> Iterator[Call]:
    for rank in ranks:
        for name in inputs:
            yield _with_rank(call, [name], rank)
        yield _with_rank(call, inputs, rank)
    for name in inputs:
        for other in call.tensors:
            yield call.changed(call.positions_of(name), shape=other.shape)


def _rank_and_size_changes(
    call: Call, inputs: Sequence[str], sizes: Sequence[int]
) -> Iterator[Call]:
    """Change a rank and a size together, for an op that checks rank and channels at once."""
    for names in [*([name] for name in inputs), inputs]:
        for rank in RANKS[2:]:
            yield from _size_changes(_with_rank(call, names, rank), names, sizes)


def _with_rank(call: Call, inputs: Sequence[str], rank: int) -> Call:
    for name in inputs:
        call = call.changed(call.positions_of(name), shape=(FIRST_SIZE,) * rank)
    return call


def _size_changes(call: Call, inputs: Sequence[str], sizes: Sequence[int]) -> Iterator[Call]:
    axes = [axis for axis in call.axes if call.tensors[axis[0]].name in inputs]
    last_axes = [axis for axis in axes if axis[1] == call.tensors[axis[0]].rank - 1]
    for size in sizes:
        if not 0 < size <= _LARGEST_SIZE:
            continue
        for position, index in sorted(axes, key=lambda axis: axis not in last_axes):
            members = call.positions_of(call.tensors[position].name)
            same_axes = [(member, index) for member in members if (member, index) in axes]
            yield call.resized(same_axes, size)
        yield call.resized(last_axes, size)
        yield call.resized(axes, size)


def _integer_attributes(call: Call) -> List[int]:
    numbers = [value for value in call.attributes.values() if type(value) is int and value > 0]
    return numbers[:_MOST_INTEGER_ATTRIBUTES]


def _sizes_from_attributes(call: Call) -> List[int]:
    """Return the sizes that integer attributes may describe: each value, product and sum."""
    numbers = _integer_attributes(call)
    pairs = list(itertools.combinations(numbers, 2))
    return _distinct([*numbers, *(a * b for a, b in pairs), *(a + b for a, b in pairs)])


def _shapes_from_attributes(call: Call, inputs: Sequence[str]) -> Iterator[Call]:
    """Give one input a shape that is made of attributes, with or without a batch axis."""
    shapes: List[Shape] = [(size,) for size in _sizes_from_attributes(call)]
    shapes += itertools.permutations(_integer_attributes(call), 2)
    for name, batch, shape in itertools.product(inputs, [(), (FIRST_SIZE,)], _distinct(shapes)):
        yield call.changed(call.positions_of(name), shape=batch + shape)


def _uniform_sizes(call: Call, signature: Signature) -> Iterator[Call]:
    """Set every size and every integer attribute to 2, and then to 1.

    With 2, a size equals any attribute. With 1, it also equals any product of attributes.
    """
    attributes = signature.attributes.values()
    names = [each.name for each in attributes if each.kind == "int" and not each.is_list]
    required = [name for name in names if name not in signature.defaults]
    calls = [call, *(_with_rank(call, call.input_names, rank) for rank in (1, 2, 3))]
    for size, chosen, each in itertools.product((FIRST_SIZE, 1), (required, names), calls):
        uniform = {**call.attributes, **dict.fromkeys(chosen, size)}
        yield each.resized(each.axes, size)._replace(attributes=uniform)


def _length_changes(call: Call, length: int) -> Iterator[Call]:
    """Yield calls in which one list input, or every list input, has `length` tensors."""
    if not 0 < length <= 16:
        return
    for lists in [*([name] for name in sorted(call.lists)), call.lists]:
        tensors = []
        for name in call.input_names:
            members = [call.tensors[position] for position in call.positions_of(name)]
            tensors += (members * length)[:length] if name in lists else members
        yield call._replace(tensors=tuple(tensors))


def _value_changes(call: Call, name: str, hints: Hints) -> Iterator[Call]:
    positions = call.positions_of(name)
    tensor = call.tensors[positions[0]]
    choices: List[values.Values] = []
    if tensor.dtype in values.INTEGERS:
        choices = _integer_choices(call, tensor.size, hints)
        choices = [each for each in choices if each and values.fits(tensor.dtype, max(each))]
    elif tensor.dtype in values.FLOATS:
        ascending = tuple(round(x, 4) for x in np.linspace(0.1, 0.9, tensor.size or 1).tolist())
        choices = [
            ascending,
            values.varied(tensor.dtype, 0)[0],
            *((fraction,) for fraction in _USUAL_FRACTIONS),
        ]
    elif tensor.dtype == "string":
        choices = [(text,) for text in (*_USUAL_TEXTS, *hints.words)]
    elif tensor.dtype == "bool":
        choices = [(False,), (True,)]
    for choice in choices:
        yield call.changed(positions, values=choice)


def _integer_choices(call: Call, count: int, hints: Hints) -> List[values.Values]:
    """Return likely values for an integer input: indices, segment lengths, row splits, shapes."""
    choices: List[values.Values] = [(number,) for number in (*_USUAL_NUMBERS, *hints.numbers)]
    choices += [tuple(range(count)), tuple(range(1, count + 1))]
    return [*choices, *_partitions(call, count), *(tensor.shape for tensor in call.tensors)]


def partitions(call: Call, name: str) -> Iterator[Call]:
    """Yield calls in which an integer input divides one of the axes, as lengths or as splits."""
    positions = call.positions_of(name)
    tensor = call.tensors[positions[0]]
    for choice in _partitions(call, tensor.size) if tensor.dtype in values.INTEGERS else ():
        if choice and values.fits(tensor.dtype, max(choice)):
            yield call.changed(positions, values=choice)


def _partitions(call: Call, count: int) -> Iterator[values.Values]:
    for size in _distinct([call.size_of(axis) for axis in call.axes]):
        yield tuple(np.diff(np.linspace(0, size, count + 1, dtype=int)).tolist())
        yield tuple(np.linspace(0, size, count, dtype=int).tolist())


def _attribute_changes(call: Call, name: str, hints: Hints, signature: Signature) -> Iterator[Call]:
    attribute = signature.attributes[name]
    kind = attribute.kind
    choices: Sequence[Any] = []
    if kind == "int":
        choices = [*_USUAL_NUMBERS, *hints.numbers]
    elif kind == "float":
        choices = [*_USUAL_FRACTIONS, *map(float, hints.numbers)]
    elif kind == "bool":
        choices = [False, True]
    elif kind == "string":
        choices = attribute.allowed or [*hints.words, *_USUAL_TEXTS]
    elif kind == "shape":
        choices = [[FIRST_SIZE] * rank for rank in RANKS]
    if attribute.is_list:
        lengths = [number for number in hints.numbers if number <= 16]
        lengths = _distinct([*lengths, len(call.attributes[name]) or 1, *_USUAL_SIZES])
        choices = [[choice] * length for length in lengths for choice in choices[:3]]
    for choice in choices:
        if not (signature.counts_outputs(name) and choice > _LARGEST_SIZE):
            yield call.with_attribute(name, choice)


def _distinct(items: Sequence[Any]) -> List[Any]:
    return list(dict.fromkeys(items))
