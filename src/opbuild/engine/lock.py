"""Kernel locks that make runs wait for each other where they share a folder.

The locks are on the folders themselves, so there is no lock file that a `clean` could unlink.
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
from opbuild.model.events import Notice, Sink

_HELD_VARIABLE = "OPBUILD_LOCKED"
"""Lists the locked folders, one a line, for a test command: an opbuild that the command starts
must not wait for its own parent."""


@dataclass(frozen=True)
class Claim:
    """A run's need of a folder."""

    folder: Path
    is_shared: bool = False
    """True where the run only reads the folder, which others may do at the same time."""


def held_by_parent(world: World) -> list[Path]:
    return [Path(line) for line in (world.variable(_HELD_VARIABLE) or "").splitlines()]


def for_child(state: BuildState) -> dict[str, str]:
    """Return the variable that tells a child of the folders which are locked on its behalf."""
    return {_HELD_VARIABLE: "\n".join(map(str, state.locked_folders))}


@contextmanager
def locking(state: BuildState, claims: Iterable[Claim], sink: Sink) -> Iterator[list[int]]:
    """Lock the project and the claimed folders, and yield the descriptors that hold them."""
    root = state.world.root
    inherited = held_by_parent(state.world)
    if root in inherited:
        message = "A test command cannot build or clean the project that is running it."
        raise Failure.of(Code.CONFIG_INVALID, message, "Take that call out of `test`.")
    wanted: dict[Path, bool] = {}
    for claim in (Claim(root), *claims):
        folder = Path(os.path.realpath(claim.folder))
        wanted[folder] = claim.is_shared and wanted.get(folder, True)
    held = {}
    with ExitStack() as stack:
        # Every run takes its locks in this order, so no two can each wait for the other.
        for folder in sorted(wanted.keys() - inherited):
            held[folder] = _acquire(Claim(folder, wanted[folder]), state, sink)
            stack.callback(os.close, held[folder])
            if folder == root:
                command = shlex.join(["opbuild", *sys.argv[1:2]])
                with suppress(OSError):  # `clean` must work on a full disk.
                    state.gate.write(state.holder, f"`{command}` (pid {os.getpid()})")
        state.locked_folders[:] = [*inherited, *held]
        state.world.invalidate()  # Another run may have been at work meanwhile.
        yield list(held.values())


def run_at_work(state: BuildState) -> str | None:
    """Name the run that has the project locked, if there is one."""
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
    """Lock one folder, making it if need be, and waiting for as long as that takes."""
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
            # The run that held the folder has removed it.


def _holder(claim: Claim, state: BuildState) -> str:
    if claim.folder != state.world.root:
        return "another project's run"
    return files.read_text(state.holder) or "another run"
