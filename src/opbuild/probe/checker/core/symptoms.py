"""Reads the cause of a failed call from its error message, or from what a dying process printed."""

import re
import signal
from typing import Any, Iterator, List, Optional

from ..protocol import Death
from .scenario import Call

# The level, time and thread ID at the start of each line of TensorFlow's log.
_LOG_PREFIX = re.compile(r"^([-\d]+ [:.\d]+: [A-Z]|[A-Z]\d{4} [:.\d]+ +\d+) ", re.MULTILINE)
_LAST_WORDS = re.compile(
    r"^.*(Check failed|Non-OK-status|what\(\)|terminate called|free\(\)|malloc\(\)|corrupt"
    r"|realloc\(\)|SUMMARY:|Unexpected Event status|illegal memory access|CUDA_ERROR_).*$",
    re.MULTILINE,
)
_NO_ROOM_FOR_A_THREAD = re.compile(
    r"pthread_create\(\) failed|Thread creation failed|Resource temporarily unavailable"
)
_OUT_OF_MEMORY = re.compile("bad_alloc|out-of-memory|out of memory|OOM when")
_DEVICE_UNAVAILABLE = re.compile(
    r"^.*(no kernel image|invalid device function|unsupported toolchain|busy or unavailable"
    r"|CUDA_ERROR_(NO_BINARY_FOR_GPU|DEVICE_UNAVAILABLE|UNSUPPORTED_PTX_VERSION)).*$",
    re.MULTILINE,
)
_NEGATIVE_SIZE = re.compile(
    r"[ \[(,]-\d{7,}\b|\b18446744\d{12}\b|length_error|max_size|_M_default_append"
    r"|bad_array_new_length"
)
_LARGE_INPUTS = 1000
_MANY_ELEMENTS = 2**24
_LARGEST_USUAL_SIZE = 2**16
_LARGEST_RANK = 254
_BEYOND_ANY_MEMORY = 2**40


def death_of(activity: str, returncode: Optional[int], output: str) -> Death:
    output = _LOG_PREFIX.sub("", output)
    lines = [match.group() for match in _LAST_WORDS.finditer(output)]
    return Death(activity, returncode, output, lines[-1] if lines else "")


def cause_of(death: Death) -> str:
    """Return a key for grouping crashes: crashes from the same bug have the same key."""
    if "SUMMARY:" in death.last_words:  # A sanitizer's summary names the source line.
        return death.last_words
    if death.activity == "concurrent" and death.returncode is not None:
        return "a race"  # One race can end a process in many ways.
    return f"{death.returncode} {re.sub(r'[^A-Za-z]', '', death.last_words)}"


def device_error(text: str) -> str:
    """Return the line that says that a GPU is busy or cannot run the library's code, or ""."""
    match = _DEVICE_UNAVAILABLE.search(text)
    return match.group() if match else ""


def shows_negative_size(text: str) -> bool:
    """Return whether a message is about a size that overflowed and became negative."""
    return bool(_NEGATIVE_SIZE.search(text))


def reached_memory_limit(death: Death, call: Call) -> bool:
    """Return whether a crash is due only to the checker's own limit on memory."""
    if _NO_ROOM_FOR_A_THREAD.search(death.output):
        return True
    has_large_inputs = call.size >= _LARGE_INPUTS and _OUT_OF_MEMORY.search(death.output)
    return may_lack_memory(death, call) and bool(has_large_inputs or _describes_a_large_shape(call))


def may_hide_an_exception(death: Death) -> bool:
    """A C++ exception in an eager call ends the process with SIGSEGV, and prints nothing."""
    is_eager = death.activity in ("eager", "oversized")
    return is_eager and death.returncode == -signal.SIGSEGV and not death.last_words


def may_lack_memory(death: Death, call: Call) -> bool:
    """Return whether a crash could be a failed allocation that a large machine would grant.

    A failed `malloc` kills a kernel that does not test for it, without printing anything.
    """
    if death.returncode is None:
        return False
    if death.last_words and not _OUT_OF_MEMORY.search(death.output):
        return False
    return all(abs(number) < _BEYOND_ANY_MEMORY for row in _rows(call) for number in row)


def _describes_a_large_shape(call: Call) -> bool:
    """Return whether an input or attribute, if it is read as a shape, has very many elements."""
    for row in _rows(call):
        if all(isinstance(size, int) and 0 < size <= _LARGEST_USUAL_SIZE for size in row):
            elements = 1
            for size in row:
                elements *= size
            if elements >= _MANY_ELEMENTS:
                return True
    return False


def _rows(call: Call) -> Iterator[List[Any]]:
    """Yield the numbers in each input and attribute."""
    rows = [each.elements if each.size <= _LARGEST_RANK else each.values for each in call.tensors]
    rows += [value if isinstance(value, list) else [value] for value in call.attributes.values()]
    for row in rows:
        yield [item for item in row if isinstance(item, (int, float)) and item == item]
