"""Telling from a file's `stat` that it has not changed."""

import os
from operator import attrgetter

_SECOND_NS = 1_000_000_000
# The clock that stamps files ticks every few milliseconds.
_MARGIN_NS = _SECOND_NS // 10

stamp = attrgetter("st_ino", "st_size", "st_mtime_ns", "st_ctime_ns")
"""Return the part of a `stat` that changes whenever the content does.

A tuple of integers has the same 64-bit hash in every process.
"""


def is_settled(status: os.stat_result, moment_ns: int) -> bool:
    """Return whether a file was old enough at a moment for any later change to alter its stamp."""
    margin_ns = _MARGIN_NS
    if status.st_ctime_ns % _SECOND_NS == 0:  # This file system may count in steps of two seconds.
        margin_ns = 2 * _SECOND_NS
    return moment_ns - status.st_ctime_ns > margin_ns
