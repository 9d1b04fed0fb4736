"""Generates the element values of test tensors."""

import random
from typing import Any, List, Sequence, Tuple

import numpy as np

Values = Tuple[Any, ...]

HALVES = ("float16", "bfloat16")
FLOATS = ("float32", "float64", *HALVES)
COMPLEX = ("complex64", "complex128")
INTEGERS = ("int32", "int64", "int16", "int8", "uint8", "uint16", "uint32", "uint64")
DTYPES = (*FLOATS, *INTEGERS, *COMPLEX, "bool", "string")
"""The dtypes that the checker can generate, with the most common first."""
HANDLES = ("resource", "variant")
"""The dtypes that only an op can produce."""

HUGE_ID = 2**40 + 1
# Each number is at most 512 times the previous number. So if the cost is linear and one call is
# fast, the next call must also finish in time.
_HUGE_INTEGERS = (2**16, 2**22, 2**31 - 1, HUGE_ID)
_WORDS_IN_LONG_STRINGS = (2**7, 2**11, 2**15)


def plain(dtype: str, seed: int) -> Values:
    """Return elements that most ops accept: distinct fractions, or the indices 0 and 1."""
    if dtype in INTEGERS:
        return (1, 0)
    if dtype == "bool":
        return (True, False, True)
    if dtype == "string":
        return (b"ab", b"c", b"def")
    if dtype in COMPLEX:
        return tuple(complex(part, round(1 - part, 2)) for part in _fractions(seed))
    return _fractions(seed)


def varied(dtype: str, seed: int) -> List[Values]:
    """Return more sets of ordinary elements, such as negative numbers. An op may reject them."""
    if dtype in FLOATS:
        fractions = _fractions(seed)
        factors = (8, -1, 1, 2, -3) * len(fractions)
        mixed = tuple(round(factor * value, 2) for factor, value in zip(factors, fractions))
        return [mixed, (0.0, *fractions[1:])]
    if dtype in INTEGERS:
        return [(5, 2, 7, 3, 4)]
    if dtype == "bool":
        return [(False,), (True,)]
    if dtype == "string":
        return [("h\u00e9llo, World 42 ".encode() * 5, b"x", b"a\0b")]
    return []


def zero(dtype: str) -> Any:
    return {"string": b"", "bool": False}.get(dtype, 0)


def is_signed(dtype: str) -> bool:
    return dtype in FLOATS or dtype.startswith("int")


def fits(dtype: str, number: float) -> bool:
    if dtype in INTEGERS:
        return bool(np.iinfo(dtype).min <= number <= np.iinfo(dtype).max)
    return abs(number) <= 60000 or dtype != "float16"


def huge(dtype: str) -> Sequence[Any]:
    """Return very large elements of a dtype, in increasing order."""
    if dtype == "string":
        return [b"a" * words + b" ab" * words for words in _WORDS_IN_LONG_STRINGS]
    if dtype in INTEGERS:
        largest = int(np.iinfo(dtype).max)
        return sorted({min(number, largest) for number in _HUGE_INTEGERS})
    if dtype == "float16":
        return [60000.0]
    if dtype in FLOATS:
        return [float(2**16), float(2**22), 1e30]
    return []


def _fractions(seed: int) -> Values:
    """Return 83 distinct fractions. The count is prime, so the rows of a large tensor differ."""
    generator = random.Random(seed)
    far_apart = generator.sample(range(10, 95, 3), 23)  # A small tensor gets only these.
    far_apart[:2] = sorted(far_apart[:2], reverse=True)  # Make sure they are not already sorted.
    others = generator.sample([number for number in range(10, 95) if number not in far_apart], 60)
    return tuple(number / 100 for number in far_apart + others)
