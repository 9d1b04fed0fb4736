"""Progress events. The lower layers never print: they send these events to a `Sink` callback."""

from collections.abc import Callable
from dataclasses import dataclass

from opbuild.model.report import Report, StepReport


@dataclass(frozen=True)
class StepStarted:
    step: str
    reason: str
    last_seconds: float | None = None
    """How long the step took the last time it ran."""


@dataclass(frozen=True)
class StepProgress:
    step: str
    text: str
    count: tuple[int, int] | None = None
    """The number of finished actions, and the number of actions that are known so far."""


@dataclass(frozen=True)
class StepEnded:
    report: StepReport


@dataclass(frozen=True)
class ToolOutput:
    """A command line, or a line that the command printed."""

    step: str
    line: str


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class RoundEnded:
    """One build has ended in a command that builds repeatedly (`--watch`)."""

    report: Report


Event = RoundEnded | StepStarted | StepProgress | StepEnded | ToolOutput | Notice
Sink = Callable[[Event], None]
