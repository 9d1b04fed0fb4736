"""What a running step is given: a log, a way to run commands, and the gate."""

import threading
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import fields
from pathlib import Path
from typing import Any

from opbuild.engine import disk
from opbuild.engine.context import Context
from opbuild.engine.gate import ProjectGate
from opbuild.engine.node import Node
from opbuild.engine.process import Command, Completed
from opbuild.engine.runner import MemoryWatch, Runner
from opbuild.engine.standby import Standby, Standbys
from opbuild.model import Finding, redact
from opbuild.model.events import Notice, Sink, StepProgress, ToolOutput
from opbuild.model.report import step_label


class Job(Context):
    """One run of one step. Use it as a context manager, which keeps its log open."""

    def __init__(
        self, step: Node[Any], context: Context, runner: Runner, standbys: Standbys, sink: Sink
    ) -> None:
        super().__init__(**{field.name: getattr(context, field.name) for field in fields(Context)})
        self.runner = runner
        self.log = self.state.log(self.state.name_of(step))
        self.memory = MemoryWatch()
        self.commands_run = 0
        self.on_first_command: Callable[[], None] = lambda: None
        self.warnings: list[Finding] = []
        """About this run alone. Those about its result belong in the outcome."""
        self.actions: Counter[str] = Counter()
        """For a tool that is a build system itself: where its work was done."""
        self._step = step_label(step.name, context.variant)
        self._standbys = standbys
        self._sink = sink
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._stream = self.gate.open(self.log)

    def __exit__(self, *_: object) -> None:
        self.memory.stop()
        self._stream.close()

    @property
    def gate(self) -> ProjectGate:
        return self.state.gate

    @property
    def jobs(self) -> int:
        """How many compilers may run at once. It falls when memory runs out."""
        return self.runner.jobs

    def run(self, command: Command) -> Completed:
        """Run a command, and log it in one piece so that parallel ones do not interleave."""
        self._count_command()
        completed = self.runner.run(command, on_start=self.memory.add)
        self._log_whole(command, completed)
        return completed

    def stream(
        self,
        command: Command,
        on_line: Callable[[str], None] | None = None,
        printable: Callable[[str], str] | None = None,
    ) -> Completed:
        """Run a long command, and log its output as it comes, once `printable` has cleaned it."""

        def forward(output: str) -> None:
            lines = printable(output) if printable else output
            if not lines:
                return
            self.note(lines.rstrip("\r\n"))
            if on_line:
                for line in lines.splitlines():
                    on_line(line)

        self._count_command()
        self.note(f"$ {command}")
        return self.runner.run(command, forward, self.memory.add)

    def start_early(self, command: Command) -> None:
        """Start a command that a later step will `start`, so that it warms up meanwhile."""
        self._standbys.start_early(command)

    def start(self, command: Command) -> Standby:
        """Return a running command that waits for one line of input."""
        self._count_command()
        standby = self._standbys.take(command)
        standby.on_end = lambda completed: self._log_whole(command, completed)
        if standby.pid:
            self.memory.add(standby.pid)
        return standby

    def note(self, text: str) -> None:
        """Add some lines to the log, which -v also shows."""
        with self._lock:
            self._stream.write(redact(text) + "\n")
            self._stream.flush()
            self._sink(ToolOutput(self._step, text))

    def progress(self, text: str, count: tuple[int, int] | None = None) -> None:
        """Say what the step is doing now."""
        self._sink(StepProgress(self._step, text, count))

    def announce(self, text: str) -> None:
        """Tell the user of something, whatever the verbosity."""
        self._sink(Notice(text))

    def scratch(self) -> AbstractContextManager[Path]:
        """Return an empty folder on the project's disk, for the length of a `with` block."""
        return disk.scratch(self.state.scratch_parent)

    def _count_command(self) -> None:
        with self._lock:
            self.commands_run += 1
            is_first = self.commands_run == 1
        if is_first:
            self.on_first_command()

    def _log_whole(self, command: Command, completed: Completed) -> None:
        self.note(f"$ {command}\n{completed.output}".rstrip("\n"))
