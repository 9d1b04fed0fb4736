"""The unit of work: a key that says what it depends on, and a way to do it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from opbuild.engine.key import Key
from opbuild.model.findings import Finding

if TYPE_CHECKING:
    from opbuild.engine.job import Job

Result = TypeVar("Result")


@dataclass(frozen=True)
class Outcome(Generic[Result]):
    result: Result
    outputs: Sequence[Path] = ()
    """Files that the step made. It is stale once one of them is altered or deleted."""
    discovered: Sequence[str | Path] = ()
    """Inputs that only running revealed, such as headers. Absent paths count too."""
    findings: Sequence[Finding] = ()
    """An error fails the step. Warnings are repeated for as long as it is fresh."""
    remark: str = ""
    """A few words on this run, shown beside its time."""
    doubt: str | None = None
    """Why the result may not match the inputs as they are now; the step then stays stale."""
    reproducible: bool = True
    """False where the same inputs would give another result later, so it is not stored."""


class Step(ABC, Generic[Result]):
    result_type: ClassVar[Any] = None
    """The type of `Outcome.result`, which is kept as JSON between runs."""
    atomic: ClassVar[bool] = True
    """Whether a run that is cut short leaves the last result whole."""
    shareable: ClassVar[bool] = False
    """Whether its outputs and result are all that it leaves, so the store can stand in for it."""
    always_runs: ClassVar[bool] = False
    """For a step whose inputs cannot be known."""
    assembles: ClassVar[bool] = False
    """Whether its parts do all the work, so that a run with no command is a restore."""

    def __init__(
        self, name: str, after: Sequence["Step[Any] | None"] = (), library: str | None = None
    ) -> None:
        self.name = name
        self.after = [step for step in after if step]
        self.library = library
        self.outcome: Outcome[Result] | None = None

    @property
    def result(self) -> Result:
        """For the steps that come after this one."""
        assert self.outcome, f"{self.name} has no outcome yet"
        return self.outcome.result

    @abstractmethod
    def key(self) -> Key:
        """The inputs as they are now. Changes nothing, and starts no build tool."""

    @abstractmethod
    def run(self, job: "Job") -> Outcome[Result]:
        """Do the work, or raise `Failure`."""

    def may_write(self, path: Path) -> bool:
        """Whether the store may put an output here. An entry is not trusted to say so itself."""
        return False

    def own(self, findings: Iterable[Finding]) -> tuple[Finding, ...]:
        return tuple(replace(each, library=each.library or self.library) for each in findings)

    def drift(self, result: Result) -> str | None:
        """Why an earlier result no longer holds, for effects that are not plain output files."""
        return None
