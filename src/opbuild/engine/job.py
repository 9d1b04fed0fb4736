"""What a running step is given: a log, a way to run commands, and a way to split its work."""

import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from opbuild.engine.process import Command, Completed, Runner
from opbuild.model.events import Sink, StepProgress, ToolOutput

if TYPE_CHECKING:
    from opbuild.engine.step import Step


@dataclass
class Job:
    step: str
    runner: Runner
    sink: Sink
    log: TextIO
    scratch_root: Path
    forced: bool
    """Whether the user asked for a rebuild that reads no cache."""
    settle_parts: Callable[["Job", Sequence["Step[Any]"]], None]
    commands_run: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def run(self, command: Command) -> Completed:
        """Run a command, and log it in one piece so that parallel ones do not interleave."""
        self.commands_run += 1
        completed = self.runner.run(command)
        self.note(f"$ {command}", *completed.output.splitlines())
        return completed

    def stream(self, command: Command, on_line: Callable[[str], None] | None = None) -> Completed:
        """Run a long command, and log each line as it comes."""

        def forward(line: str) -> None:
            self.note(line)
            if on_line:
                on_line(line)

        self.commands_run += 1
        self.note(f"$ {command}")
        return self.runner.run(command, forward)

    def parts(self, steps: Sequence["Step[Any]"]) -> None:
        """Bring finer steps up to date in parallel. They share this step's log and report."""
        self.settle_parts(self, steps)

    def note(self, *lines: str) -> None:
        with self._lock:
            for line in lines:
                self.log.write(line + "\n")
                self.sink(ToolOutput(self.step, line))
            self.log.flush()

    def progress(self, text: str) -> None:
        self.sink(StepProgress(self.step, text))

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder, on the project's disk."""
        self.scratch_root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.scratch_root) as folder:
            yield Path(folder)
