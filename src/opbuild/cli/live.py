"""The live step list, for terminals."""

from typing import TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from opbuild.cli import text
from opbuild.cli.reporter import Reporter, StepFilter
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
    """Redraws a list of the running steps, and prints finished steps above that list."""

    def __init__(
        self, stream: TextIO, step_filter: StepFilter, *, as_json: bool, verbose: bool
    ) -> None:
        super().__init__(stream, step_filter, as_json=as_json, verbose=verbose)
        self._live = Live(console=Console(file=stream), get_renderable=self._render, transient=True)

    def _show_start(self, step: str, reason: str) -> None:
        self._live.start()

    def _show_step(self, step: StepReport, was_running: bool) -> None:
        line = Text(self._printable(text.step_line(step)), _STYLES[step.state])
        self._live.console.print(line, soft_wrap=True)

    def _stop_progress(self) -> None:
        self._live.stop()

    def _render(self) -> Group:
        """Return a row for each running step. Rich calls this from its own thread."""
        rows = []
        for step, running in list(self._running.items()):
            row = Text(no_wrap=True, overflow="ellipsis")
            row.append(text.labelled(step, ""), "bold")
            row.append(f"{running.elapsed}  ", "cyan")
            row.append(self._printable(running.activity))
            rows.append(row)
        return Group(*rows)
