"""A process that outlives a killed opbuild just long enough to end its children.

It is told of each process group that starts and ends. It also inherits the project's lock, so the
next run cannot begin while a pip or a compiler of the last one is still at work.

This file is run as a script, and imports only the standard library.
"""

import os
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

# Each signal, and how long a child has to act on it. Only SIGINT and SIGTERM make Bazel's client
# cancel the build; its compilers are not its children.
_ESCALATION = ((signal.SIGINT, 10.0), (signal.SIGTERM, 2.0), (signal.SIGKILL, 2.0))


def end_groups(leaders: Iterable[int]) -> None:
    """Interrupt, then terminate, then kill these processes, with all that they started."""
    leaders = list(leaders)
    for number, seconds in _ESCALATION:
        _signal(filter(is_running, leaders), number)
        deadline = time.monotonic() + seconds
        while any(map(is_running, leaders)) and time.monotonic() < deadline:
            time.sleep(0.02)
    _signal(leaders, signal.SIGKILL)


def is_running(pid: int) -> bool:
    try:
        with open(f"/proc/{pid}/stat", "rb") as status:  # noqa: PTH123
            return status.read().rpartition(b") ")[2][:1] not in b"ZX"
    except OSError:
        return False


def _signal(leaders: Iterable[int], number: int) -> None:
    for leader in leaders:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, number)


def main() -> None:
    running: set[int] = set()
    for line in sys.stdin:  # The pipe closes however opbuild ends.
        running ^= {int(line)}
    end_groups(running)


if __name__ == "__main__":
    main()
