"""The live step list, for terminals."""

from contextlib import suppress
from typing import TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from opbuild.cli import text
from opbuild.cli.reporter import Reporter
from opbuild.model.report import State, StepReport

_STYLES = {
    State.RAN: "green",
    State.RESTORED: "green",
    State.FRESH: "dim",
    State.STALE: "yellow",
    State.FAILED: "bold red",
    State.SKIPPED: "dim",
}


class LiveReporter(Reporter):
    """Finished steps scroll away above those that are running."""

    def __init__(self, stream: TextIO, as_json: bool, verbose: bool, shows_steps: bool) -> None:
        super().__init__(stream, as_json, verbose, shows_steps)
        self._live = Live(console=Console(file=stream), get_renderable=self._render, transient=True)

    def _close(self) -> None:
        with suppress(OSError):
            self._live.stop()

    def _started(self, step: str, reason: str) -> None:
        self._live.start()

    def _ended(self, report: StepReport, was_running: bool) -> None:
        with suppress(OSError):
            line = Text(text.step_line(report), _STYLES[report.state])
            self._live.console.print(line, soft_wrap=True)

    def _render(self) -> Group:
        rows = [
            Text.assemble(
                (f"{step:<20} ", "bold"),
                (f"{running.elapsed}  ", "cyan"),
                running.doing,
                no_wrap=True,
                overflow="ellipsis",
            )
            for step, running in list(self._running.items())
        ]
        return Group(*rows)
