"""What is happening right now. The library reports to a sink and never prints."""

from collections.abc import Callable
from dataclasses import dataclass

from opbuild.model.report import Report, StepReport


@dataclass(frozen=True)
class StepStarted:
    step: str
    reason: str
    last_seconds: float | None = None
    """How long its last run took."""


@dataclass(frozen=True)
class StepProgress:
    step: str
    text: str
    count: tuple[int, int] | None = None
    """How many of its actions are done, and how many are known so far."""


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
    """One of the builds of a command that goes on building."""

    report: Report


Event = RoundEnded | StepStarted | StepProgress | StepEnded | ToolOutput | Notice
Sink = Callable[[Event], None]
