"""The reaper: a helper process that stops opbuild's child processes if opbuild is killed.

opbuild tells the reaper when each process group starts and ends. The reaper also inherits the
project's lock, so the next run cannot begin while pip or a compiler from this run is still running.

This file is run as a script, and imports only the standard library.
"""

import os
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

# Each signal, and the seconds that a child has to react. Bazel's client cancels the build only on
# SIGINT or SIGTERM. Killing it leaves the compilers running, because they are not its children.
_ESCALATION = ((signal.SIGINT, 10.0), (signal.SIGTERM, 2.0), (signal.SIGKILL, 2.0))


def end_groups(leaders: Iterable[int]) -> None:
    """Stop the process groups of these leaders: first with SIGINT, then SIGTERM, then SIGKILL."""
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
    for line in sys.stdin:  # The pipe closes when opbuild exits, even if it is killed.
        running ^= {int(line)}
    end_groups(running)


if __name__ == "__main__":
    main()
