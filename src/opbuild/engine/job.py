"""What a running step is given: a log, a way to run commands, and the gate."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import fields
from pathlib import Path
from typing import Any

from opbuild.engine import disk
from opbuild.engine.context import Context
from opbuild.engine.gate import ProjectGate
from opbuild.engine.head_start import PlainCommand
from opbuild.engine.node import Node
from opbuild.engine.process import Command, Completed
from opbuild.engine.runner import MemoryWatch, Runner
from opbuild.engine.standby import Standby, Standbys
from opbuild.engine.state_layout import head_start_file
from opbuild.model import Finding, redact
from opbuild.model.credentials import redact_words
from opbuild.model.report import Notice, Sink, StepProgress, ToolOutput, step_label


class Job(Context):
    """One run of one step. Use it in a `with` block, during which the step's log is open."""

    def __init__(
        self, step: Node[Any], context: Context, runner: Runner, standbys: Standbys, sink: Sink
    ) -> None:
        super().__init__(**{field.name: getattr(context, field.name) for field in fields(Context)})
        self.runner = runner
        self.log = self.state.log(self.state.name_of(step))
        self.memory = MemoryWatch()
        self.commands_run = 0
        self.on_first_command: Callable[[], object] = lambda: None
        self.warnings: list[Finding] = []
        """Warnings about this run only. Put warnings that stay true in the `Outcome`."""
        self.actions: Counter[str] = Counter()
        """For a tool such as Bazel: how many actions ran locally, ran remotely or were cached."""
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
        """How many compilers may run at once. The number is lowered if memory runs out."""
        return self.runner.jobs

    def run(self, command: Command) -> Completed:
        """Run a command, then log all its output at once, so that parallel output is not mixed."""
        self._count_command()
        completed = self.runner.run(command, on_start=self.memory.add)
        self._log_whole(command, completed)
        return completed

    def run_for_edit(
        self,
        command: Command,
        source: Path,
        outputs: Sequence[str],
        is_current: Callable[[int], bool],
    ) -> Completed:
        """Run a command, and save it as the head start for the next edit of `source`.

        `outputs` are the words that name the command's output files. If the command had a head
        start in this run, its result is used only if `is_current(start_time)` returns True.
        """
        head_start = self.head_start
        if not head_start or redact_words(command.words) != command.words:
            return self.run(command)
        plain = PlainCommand(
            words=command.words, cwd=str(command.cwd), env=dict(command.env), outputs=list(outputs)
        )
        self._count_command()
        saved = head_start.content_for(plain, source, self.world.digest(source))
        self.gate.write(head_start_file(self.state.folder), saved)
        if early := head_start.take(plain, self.runner.check_stopped):
            for path, name in zip(early.files, outputs, strict=True):
                if path.exists():
                    self.gate.copy(path, self.world.path(name))
            if is_current(early.started_ns):
                completed = Completed(early.returncode, early.output)
                self.note("# The next command had a head start.")
                self._log_whole(command, completed)
                return completed
            for name in outputs:
                self.gate.remove(self.world.path(name))
        return self.run(command)

    def stream(
        self,
        command: Command,
        on_line: Callable[[str], None] | None = None,
        printable: Callable[[str], str] | None = None,
    ) -> Completed:
        """Run a long command, and log its output as it arrives. `printable` filters the output."""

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
        """Start a command in advance, so that it is ready when a later step calls `start`."""
        self._standbys.start_early(command)

    def start(self, command: Command) -> Standby:
        """Return a running process for `command`, which waits for one line on standard input."""
        self._count_command()
        standby = self._standbys.take(command)
        standby.on_end = lambda completed: self._log_whole(command, completed)
        if standby.pid:
            self.memory.add(standby.pid)
        return standby

    def note(self, text: str) -> None:
        """Write text to the step's log. With -v, the text is also shown to the user."""
        with self._lock:
            self._stream.write(redact(text) + "\n")
            self._stream.flush()
            self._sink(ToolOutput(self._step, text))

    def progress(self, text: str, count: tuple[int, int] | None = None) -> None:
        """Report what the step is doing. `count` is the number of finished and of known actions."""
        self._sink(StepProgress(self._step, text, count))

    def announce(self, text: str) -> None:
        """Show a message to the user at every verbosity level."""
        self._sink(Notice(text))

    def scratch(self) -> AbstractContextManager[Path]:
        """Return a context manager that gives an empty temporary folder on the project's disk."""
        return disk.scratch(self.state.scratch_parent)

    def _count_command(self) -> None:
        with self._lock:
            self.commands_run += 1
            is_first = self.commands_run == 1
        if is_first:
            self.on_first_command()

    def _log_whole(self, command: Command, completed: Completed) -> None:
        self.note(f"$ {command}\n{completed.output}".rstrip("\n"))
