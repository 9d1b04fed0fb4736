"""The two kinds of node: a step, which does work and is recorded, and a check, which only looks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from opbuild.engine.context import Context
from opbuild.engine.gate import Output
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Node, Outcome, Result


class Step(Node[Result], ABC):
    """Work that is done again only when its key, or what it was seen to read, has changed."""

    atomic: ClassVar[bool] = True
    """Whether a run that is cut short leaves the last result whole."""
    shareable: ClassVar[bool] = False
    """Whether its outputs and result are all that it leaves, so the store can stand in for it."""
    always_runs: ClassVar[bool] = False
    """For a step that the user wants run every time."""
    assembles: ClassVar[bool] = False
    """Whether its parts do all the work, so that a run with no command is a restore."""

    outputs: Sequence[Output] = ()
    """The files that it makes. It is stale once one of them is altered or deleted."""

    @abstractmethod
    def key(self, context: Context) -> Key:
        """Return the inputs as they are now. This changes nothing, and starts no build tool."""

    @abstractmethod
    def run(self, job: Job) -> Outcome[Result]:
        """Do the work, or raise `Failure`."""

    def drift(self, context: Context, result: Result) -> str | None:
        """Say why an earlier result no longer holds, for effects that are not output files."""
        return None

    def output_at(self, path: Path) -> Output | None:
        """Return the declared output with this path. The store may put a file nowhere else."""
        return next((output for output in self.outputs if output.path == path), None)

    def warm_up(self, job: Job) -> None:
        """Start early on something slow. `job` is that of the last step that this one needs."""

    def preview(self, context: Context) -> Outcome[Result] | None:
        """Return the outcome that a run would have, if that is quick and changes nothing."""
        return None


class Check(Node[Result], ABC):
    """A quick judgement. It is made in every run, a dry one too, and is fresh when it passes."""

    is_bookkeeping = True
    runs_after_failures: ClassVar[bool] = False
    """Whether it is made even when a node that it only comes after has failed."""

    @abstractmethod
    def evaluate(self, context: Context) -> Outcome[Result]:
        """Return findings, or raise `Failure`. This changes nothing."""
