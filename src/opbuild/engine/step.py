"""The two kinds of node: a step does work and is recorded, and a check only inspects."""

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
    """Work that runs again only if its key or one of its discovered inputs has changed."""

    atomic: ClassVar[bool] = True
    """Whether the previous outputs stay intact if the step is interrupted."""
    shareable: ClassVar[bool] = False
    """Whether the store may cache the step. It must only write its outputs and return a value."""
    always_runs: ClassVar[bool] = False
    """Whether the step runs every time, even if no input has changed."""
    assembles: ClassVar[bool] = False
    """Whether sub-steps do all the work. If no command ran, the step is reported as restored."""
    runs_once: ClassVar[bool] = False
    """Whether this sub-step runs only for the first step that asks. The others wait for it."""

    outputs: Sequence[Output] = ()
    """The files that the step writes. The step is stale if any of them is changed or deleted."""

    @abstractmethod
    def key(self, context: Context) -> Key:
        """Return the step's current inputs. This must not change anything or start a build tool."""

    @abstractmethod
    def run(self, job: Job) -> Outcome[Result]:
        """Do the work, or raise `Failure`."""

    def drift(self, context: Context, result: Result) -> str | None:
        """Return why an effect other than a file, such as an install, is outdated, or None."""
        return None

    def output_at(self, path: Path) -> Output | None:
        """Return the declared output at `path`, or None. The store restores only such outputs."""
        return next((output for output in self.outputs if output.path == path), None)

    def warm_up(self, job: Job) -> None:
        """Prepare in a thread, while `job` runs this step's last unfinished dependency."""

    def preview(self, context: Context) -> Outcome[Result] | None:
        """Predict the step's outcome. Return None if that would be slow or have side effects."""
        return None


class UncachedStep(Step[Result]):
    """A step that runs every time, because its inputs cannot all be known."""

    always_runs = True

    def key(self, context: Context) -> Key:
        return Key()


class Check(Node[Result], ABC):
    """A quick test that is evaluated in every run, even a dry run. A pass is reported as fresh."""

    is_bookkeeping = True
    runs_after_failures: ClassVar[bool] = False
    """Whether to run this check even if an order-only dependency failed."""

    @abstractmethod
    def evaluate(self, context: Context) -> Outcome[Result]:
        """Return an outcome with findings, or raise `Failure`. This must not change anything."""
