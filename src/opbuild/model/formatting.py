"""Helpers for writing a finding's message, and for shortening the tool output that it quotes."""

import signal
from collections.abc import Iterable

from opbuild.model.credentials import redact

_LONGEST_LINE = 300


def listing(items: Iterable[str], most: int = 6) -> str:
    """Return the distinct items as a phrase: "a, b and c", or "a, b and 3 more"."""
    names = list(dict.fromkeys(items))
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most} more"
    if len(names) > 1:
        return f"{', '.join(names[:-1])} and {names[-1]}"
    return "".join(names)


def describe_exit(returncode: int) -> str:
    """Return how a process ended: "exited with status 1", or "was killed by SIGSEGV"."""
    if returncode >= 0:
        return f"exited with status {returncode}"
    try:
        return f"was killed by {signal.Signals(-returncode).name}"
    except ValueError:
        return f"was killed by signal {-returncode}"


def excerpt(lines: Iterable[str]) -> str:
    """Join the lines into one string, with credentials masked and long lines shortened.

    Masking comes first, because a truncated credential would not be recognised.
    """
    masked = redact("\n".join(lines))
    return "\n".join(map(_shorten, masked.splitlines()))


def tail(output: str, count: int = 12) -> str:
    """Return the last lines of a tool's output, masked and shortened as by `excerpt`."""
    lines = redact(output).strip().splitlines()
    return "\n".join(map(_shorten, lines[-count:]))


def _shorten(line: str) -> str:
    if len(line) > _LONGEST_LINE:
        half = _LONGEST_LINE // 2  # Keep both ends: the subject is usually first, the cause last.
        return f"{line[:half]} ... {line[-half:]}"
    return line


def gib(size: int) -> str:
    """Return a number of bytes as text: "1.5 GiB"."""
    return f"{size / (1 << 30):.1f} GiB"
