"""Running a step in a detached process at low priority, without waiting for it.

The step is checked, run and recorded like any other step, so a later run finds it fresh.
"""

import fcntl
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opbuild.engine import execution, files, freshness, reaper
from opbuild.engine.context import Context
from opbuild.engine.job import Job
from opbuild.engine.runner import Runner
from opbuild.engine.standby import Standbys
from opbuild.engine.state import BuildState
from opbuild.engine.step import Step
from opbuild.engine.store import Store
from opbuild.engine.world import World

_GROUP_FILE = "builder"
# The shell exits at once, so the detached process has no parent that must wait for it.
_DETACH = f'nice -n 19 "$@" & echo $$ > {_GROUP_FILE}'
_STOP_SECONDS = 5


@dataclass(frozen=True)
class Background:
    """Runs one detached process at a time. The process holds a lock on `folder` until it exits."""

    folder: Path

    def start(self, step: Step[Any], state: BuildState) -> bool:
        """Start a step, which must be picklable. Return False if another step is still running."""
        self.folder.mkdir(parents=True, exist_ok=True)
        store = state.store
        place = (state.world.root, store.folder.parent, store.limit, state.folder)
        with suppress(OSError), self._locked(fcntl.LOCK_EX) as lock:
            with tempfile.TemporaryFile(dir=self.folder) as request:
                pickle.dump((step, *place, state.step_folders, state.variant), request)
                request.seek(0)
                program = [sys.executable, "-m", __name__, str(request.fileno())]
                subprocess.run(
                    ["sh", "-c", _DETACH, "sh", *program],
                    cwd=self.folder,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=[lock, request.fileno()],
                    start_new_session=True,
                    check=False,
                )
            return True
        return False

    def is_running(self) -> bool:
        try:
            with self._locked(fcntl.LOCK_SH):
                return False
        except OSError as error:
            return isinstance(error, BlockingIOError)

    def stop(self) -> None:
        """Stop the detached process and all its children."""
        group = files.read_text(self.folder / _GROUP_FILE).strip()
        if not (group.isdigit() and self.is_running()):
            return
        reaper.end_groups([int(group)])
        deadline = time.monotonic() + _STOP_SECONDS
        while self.is_running() and time.monotonic() < deadline:
            time.sleep(0.02)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the detached process, and let none start during a `with` block."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            while True:  # Another thread may start a process just after this one has stopped it.
                self.stop()
                with suppress(BlockingIOError):
                    stack.enter_context(self._locked(fcntl.LOCK_SH))
                    break
            yield

    @contextmanager
    def _locked(self, mode: int) -> Iterator[int]:
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
            yield descriptor
        finally:
            os.close(descriptor)


def _main(request: int) -> None:
    with os.fdopen(request, "rb") as stream:
        step, root, cache_dir, cache_limit, state_dir, step_folders, variant = pickle.load(stream)
    # If the kernel schedules by session (autogroup), `nice` has an effect only within a session.
    with suppress(OSError), Path("/proc/self/autogroup").open("w") as autogroup:
        autogroup.write("19")
    state = BuildState(World(root), Store(cache_dir, cache_limit), state_dir, step_folders)
    context = Context(state.of_variant(variant))
    runner = Runner(own_groups=False)  # `Background.stop` stops this process's whole group.
    job = Job(step, context, runner, Standbys(runner), lambda event: None)
    execution.execute(step, freshness.judge(step, context), job)


if __name__ == "__main__":
    _main(int(sys.argv[1]))
