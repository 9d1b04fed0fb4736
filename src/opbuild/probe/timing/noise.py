"""The statistics that tell a real difference in speed from noise.

Calls in one process are not independent samples: a process may be fast or slow as a whole, by its
memory layout or its core. So one pair of new processes counts as one sample.
"""

import math
from statistics import mean, median, median_low, stdev
from typing import Sequence

from ..checker.protocol import Comparison

_SMALLEST_RATIO = 1.05
"""A smaller difference can come from nothing more than where the linker has put the code."""
_RATIO_WORTH_MORE_SAMPLES = 1.15

Turns = Sequence[Sequence[float]]
"""The seconds of each call that one process made, with a list for each of its turns."""


def calls_of(processes: Sequence[Turns]) -> Sequence[float]:
    return sorted(call for turns in processes for turn in turns for call in turn)


def spread(calls: Sequence[float]) -> float:
    """Return half of the interquartile range, as a fraction of the median. `calls` is sorted."""
    quarter = len(calls) // 4
    return (calls[-1 - quarter] - calls[quarter]) / 2 / median(calls)


def compare(ours: Sequence[Turns], theirs: Sequence[Turns], risk: float) -> Comparison:
    """Apply Student's t-test to the logarithms of the ratios of two or more pairs of processes.

    `risk` is the accepted chance that equal speeds are called different.
    """
    samples = [_log_ratio(one, other) for one, other in zip(ours, theirs)]
    difference = mean(samples)
    margin = critical_t(len(samples) - 1, risk) * stdev(samples) / math.sqrt(len(samples))
    margin = max(margin, math.log(_SMALLEST_RATIO))
    seconds = median(calls_of(theirs))
    return Comparison(seconds, math.exp(difference), math.expm1(margin), abs(difference) > margin)


def is_undecided(comparison: Comparison) -> bool:
    """Return whether the noise could hide a difference that is worth knowing."""
    largest = max(comparison.ratio, 1 / comparison.ratio) * (1 + comparison.noise)
    return not comparison.is_real and largest > _RATIO_WORTH_MORE_SAMPLES


def critical_t(degrees: int, risk: float) -> float:
    """Return the value that Student's |t| exceeds with the probability `risk`."""
    # With t = sqrt(degrees) * tan(angle), the density of the angle is cos(angle) ** (degrees - 1).
    low, high = 0.0, math.pi / 2
    allowed = (1 - risk) * _cosine_integral(degrees - 1, high)
    for _ in range(50):
        middle = (low + high) / 2
        if _cosine_integral(degrees - 1, middle) < allowed:
            low = middle
        else:
            high = middle
    return math.sqrt(degrees) * math.tan(low)


def _cosine_integral(power: int, angle: float) -> float:
    """Integrate cos(x) ** power from 0 to `angle`."""
    if power < 2:
        return math.sin(angle) if power else angle
    rest = (power - 1) * _cosine_integral(power - 2, angle)
    return (math.cos(angle) ** (power - 1) * math.sin(angle) + rest) / power


def _log_ratio(ours: Turns, theirs: Turns) -> float:
    """Compare each turn with the turn next to it, because the machine's speed drifts."""
    pairs = zip(map(median_low, ours), map(median_low, theirs))
    return median(math.log(one / other) for one, other in pairs)
