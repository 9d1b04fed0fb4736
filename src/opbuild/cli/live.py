"""The live step list, for terminals."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from opbuild.cli import text
from opbuild.cli.reporters import Reporter
from opbuild.model.report import State, StepReport

_STYLES = {
    State.RAN: "green",
    State.RESTORED: "green",
    State.FRESH: "dim",
    State.STALE: "yellow",
    State.FAILED: "bold red",
    State.SKIPPED: "dim",
}


@dataclass
class _Running:
    doing: str
    since: float = field(default_factory=time.monotonic)


class LiveReporter(Reporter):
    """Finished steps scroll away above those that are running."""

    def __init__(self, stream: TextIO, as_json: bool, verbose: bool, shows_steps: bool) -> None:
        super().__init__(stream, as_json, verbose, shows_steps)
        self._running: dict[str, _Running] = {}
        self._live = Live(console=Console(file=stream), get_renderable=self._render, transient=True)

    def _close(self) -> None:
        with suppress(OSError):
            self._live.stop()

    def _started(self, step: str, reason: str) -> None:
        self._running[step] = _Running(reason)
        self._live.start()

    def _progressed(self, step: str, progress: str) -> None:
        self._running[step].doing = progress

    def _ended(self, report: StepReport) -> None:
        self._running.pop(report.name, None)
        with suppress(OSError):
            self._live.console.print(
                Text(text.step_line(report), _STYLES[report.state]), soft_wrap=True
            )

    def _render(self) -> Group:
        rows = [
            Text.assemble(
                (f"{step:<20} ", "bold"),
                (f"{text.duration(time.monotonic() - running.since)}  ", "cyan"),
                running.doing,
                no_wrap=True,
                overflow="ellipsis",
            )
            for step, running in list(self._running.items())
        ]
        return Group(*rows)
