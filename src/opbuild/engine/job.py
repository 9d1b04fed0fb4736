"""What a running step is given: a log, a way to run commands, and a way to split its work."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from opbuild.engine.freshness import Freshness
from opbuild.engine.memory import MemoryWatch
from opbuild.engine.process import Command, Completed
from opbuild.engine.runner import Runner
from opbuild.engine.standby import Standby, Standbys
from opbuild.engine.state import BuildState
from opbuild.engine.step import Outcome, Result, Step
from opbuild.model.credentials import redact
from opbuild.model.events import Notice, Sink, StepProgress, ToolOutput
from opbuild.model.findings import Finding


class Host(Protocol):
    """What runs a job."""

    state: BuildState
    runner: Runner
    sink: Sink
    standbys: Standbys
    freshness: Freshness

    def settle_parts(self, job: "Job", parts: Sequence[Step[Any]]) -> None: ...


class Job:
    def __init__(self, step: str, host: Host) -> None:
        self.forced = host.freshness.forced
        """Whether the user asked for a rebuild that reads no cache."""
        self.commands_run = 0
        self.memory = MemoryWatch()
        self.warnings: list[Finding] = []
        """About this run alone. Those about its result belong in the outcome."""
        self.actions: Counter[str] = Counter()
        """For a tool that is a build system itself: where its work was done."""
        self._step = step
        self._host = host
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._log = self._host.state.gate.open(self._host.state.log(self._step))

    def __exit__(self, *_: object) -> None:
        self.memory.stop()
        self._log.close()

    @property
    def jobs(self) -> int:
        """How many compilers may run at once. It falls when memory runs out."""
        return self._host.runner.jobs

    def run(self, command: Command) -> Completed:
        """Run a command, and log it in one piece so that parallel ones do not interleave."""
        self.commands_run += 1
        completed = self._host.runner.run(command, on_start=self.memory.add)
        self.note(f"$ {command}", *completed.output.splitlines())
        return completed

    def stream(self, command: Command, on_line: Callable[[str], None] | None = None) -> Completed:
        """Run a long command, and log each line as it comes."""

        def forward(lines: str) -> None:
            self.note(lines.rstrip("\r\n"))
            if on_line:
                for line in lines.splitlines():
                    on_line(line)

        self.commands_run += 1
        self.note(f"$ {command}")
        return self._host.runner.run(command, forward, self.memory.add)

    def anticipate(self, command: Command) -> None:
        """Start a command that a later step will `start`, so that it warms up meanwhile."""
        self._host.standbys.anticipate(command)

    def start(self, command: Command) -> Standby:
        """A running command that waits for one line of input."""
        self.commands_run += 1
        standby = self._host.standbys.take(command)
        standby.on_end = lambda done: self.note(f"$ {command}", *done.output.splitlines())
        if standby.pid:
            self.memory.add(standby.pid)
        return standby

    def last_outcome(self, step: Step[Result]) -> Outcome[Result] | None:
        return None if self.forced else self._host.freshness.last(step)

    def parts(self, steps: Sequence[Step[Any]]) -> None:
        """Bring finer steps up to date in parallel. They share this step's log and report."""
        self._host.settle_parts(self, steps)

    def note(self, *lines: str) -> None:
        with self._lock:
            for line in map(redact, lines):
                self._log.write(line + "\n")
                self._host.sink(ToolOutput(self._step, line))
            self._log.flush()

    def progress(self, text: str) -> None:
        self._host.sink(StepProgress(self._step, text))

    def announce(self, text: str) -> None:
        self._host.sink(Notice(text))

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder, on the project's disk."""
        with self._host.state.scratch() as folder:
            yield folder
