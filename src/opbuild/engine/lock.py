"""Locks (`flock`) that make runs wait for each other if they use the same folder.

The folders themselves are locked, so there is no lock file that `clean` could delete.
"""

import fcntl
import os
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.state import BuildState
from opbuild.engine.world import World
from opbuild.model import Code, Failure
from opbuild.model.report import Notice, Sink

_HELD_VARIABLE = "OPBUILD_LOCKED"
"""Passes the locked folders, one per line, to a test command. If that command starts opbuild, the
new process must not wait for its own parent."""


@dataclass(frozen=True)
class Claim:
    """A folder that a run needs to lock."""

    folder: Path
    is_shared: bool = False
    """True if the run only reads the folder. Other runs may then read it at the same time."""


def held_by_parent(world: World) -> list[Path]:
    return [Path(line) for line in (world.variable(_HELD_VARIABLE) or "").splitlines()]


def for_child(state: BuildState) -> dict[str, str]:
    """Return the environment variable that tells a child process which folders are locked."""
    return {_HELD_VARIABLE: "\n".join(map(str, state.locked_folders))}


@contextmanager
def locking(state: BuildState, claims: Iterable[Claim], sink: Sink) -> Iterator[list[int]]:
    """Lock the project and the claimed folders, and yield the file descriptors of the locks."""
    root = state.world.root
    inherited = held_by_parent(state.world)
    if root in inherited:
        message = "A test command cannot build or clean the project that is running it."
        raise Failure.of(Code.CONFIG_INVALID, message, "Remove the opbuild command from `test`.")
    wanted: dict[Path, bool] = {}
    for claim in (Claim(root), *claims):
        folder = Path(os.path.realpath(claim.folder))
        wanted[folder] = claim.is_shared and wanted.get(folder, True)
    held = {}
    with ExitStack() as stack:
        # Every run takes its locks in the same order, which prevents deadlock.
        for folder in sorted(wanted.keys() - inherited):
            held[folder] = _acquire(Claim(folder, wanted[folder]), state, sink)
            stack.callback(os.close, held[folder])
            if folder == root:
                command = shlex.join(["opbuild", *sys.argv[1:2]])
                with suppress(OSError):  # `clean` must work on a full disk.
                    state.gate.write(state.holder, f"`{command}` (pid {os.getpid()})")
        state.locked_folders[:] = [*inherited, *held]
        state.world.invalidate()  # Another run may have changed files while this run waited.
        yield list(held.values())


def lock_holder(state: BuildState) -> str | None:
    """Describe the run that holds the project's lock, or return None if it is not locked."""
    descriptor = os.open(state.world.root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return _holder(Claim(state.world.root), state)
    except OSError:  # Some cluster file systems have no locks.
        return None
    finally:
        os.close(descriptor)
    return None


def _acquire(claim: Claim, state: BuildState, sink: Sink) -> int:
    """Create a folder if necessary, wait until it can be locked, and return the file descriptor."""
    mode = fcntl.LOCK_SH if claim.is_shared else fcntl.LOCK_EX
    while True:
        claim.folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            descriptor = os.open(claim.folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
            except BlockingIOError:
                sink(Notice(f"Waiting for {_holder(claim, state)} to finish in {claim.folder}"))
                fcntl.flock(descriptor, mode)
            except OSError:  # Some cluster file systems have no locks.
                if claim.folder == state.world.root:
                    raise
            if claim.folder.exists() and os.path.samestat(
                os.fstat(descriptor), claim.folder.stat()
            ):
                stack.pop_all()
                return descriptor
            # The run that held the lock has removed the folder, so try again.


def _holder(claim: Claim, state: BuildState) -> str:
    if claim.folder != state.world.root:
        return "another project's run"
    return files.read_text(state.holder) or "another run"
