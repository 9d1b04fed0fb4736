"""Small helpers for findings that read well."""

import signal
from collections.abc import Iterable


def listing(items: Iterable[str], most: int = 6) -> str:
    names = list(dict.fromkeys(items))
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def ending(returncode: int) -> str:
    """How a process ended: "was killed by SIGSEGV"."""
    if returncode >= 0:
        return f"exited with status {returncode}"
    names = {int(number): number.name for number in signal.Signals}
    return f"was killed by {names.get(-returncode, f'signal {-returncode}')}"


def excerpt(lines: Iterable[str]) -> str:
    return "\n".join(line if len(line) <= 300 else line[:300] + " ..." for line in lines)


def tail(output: str, count: int = 12) -> str:
    return excerpt(output.strip().splitlines()[-count:])
