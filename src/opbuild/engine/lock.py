"""A kernel lock that lets one run at a time change a project."""

import fcntl
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from opbuild.model.errors import Failure
from opbuild.model.events import Notice, Sink
from opbuild.model.findings import Code

HELD_VARIABLE = "OPBUILD_LOCKED"
"""Set for a test command, so that an opbuild that it starts does not wait for its own parent."""


def is_held_by_parent(folder: Path) -> bool:
    return os.environ.get(HELD_VARIABLE) == str(folder)


@contextmanager
def exclusive(folder: Path, holder: Path, sink: Sink) -> Iterator[int]:
    """Lock `folder`, waiting if need be, and yield the descriptor that holds the lock.

    The lock is on the folder itself, so there is no lock file that a `clean` could unlink.
    `holder` only says who has it.
    """
    if is_held_by_parent(folder):
        message = "A test command cannot build or clean the project that is running it."
        raise Failure.of(Code.CONFIG_INVALID, message, "Take that call out of `test`.")
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sink(Notice(f"Waiting for {_who(holder)} to finish in {folder}"))
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        holder.parent.mkdir(parents=True, exist_ok=True)
        command = shlex.join(["opbuild", *sys.argv[1:2]])
        holder.write_text(f"`{command}` (pid {os.getpid()})", errors="replace")
        yield descriptor
    finally:
        os.close(descriptor)


def _who(holder: Path) -> str:
    try:
        return holder.read_text(errors="replace") or "another run"
    except OSError:
        return "another run"
