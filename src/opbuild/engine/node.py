"""What steps and checks have in common: a place in the graph, and an outcome."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from opbuild.engine.folders import Folder
from opbuild.model import Finding

Result = TypeVar("Result")


@dataclass(frozen=True)
class Discovered:
    """The inputs that only running revealed: what the tool says it read."""

    files: Sequence[str | Path] = ()
    """With the places where it looked and found nothing."""
    folders: Sequence[Folder] = ()
    variables: Sequence[str] = ()
    incomplete: str | None = None
    """Why the tool may have read more. Each run then asks the tool, and nothing is stored."""


@dataclass(frozen=True)
class Outcome(Generic[Result]):
    """What a step or a check came to."""

    result: Result
    """For the steps that need this one."""
    discovered: Discovered = field(default_factory=Discovered)
    findings: Sequence[Finding] = ()
    """An error fails the step. Warnings are repeated for as long as it is fresh."""
    outputs: Sequence[Path] | None = None
    """The files that the step made, where those are not just the ones that it declares."""
    remark: str = ""
    """A few words on this run, shown beside its time."""
    untrusted_reason: str | None = None
    """Why the result may not match the inputs as they are now. The step then stays stale."""
    shortcut: str | None = None
    """Why the outputs may differ from a clean build's, byte for byte.

    Such a result is not stored, and is stale in a run that allows no shortcuts.
    """
    reproducible: bool = True
    """False where the same inputs would give another result later, so it is not stored."""
    changed_nothing: bool = False
    """True where the tool found the last result up to date. The step is then reported fresh."""


class Node(Generic[Result]):
    """A step or a check. It holds no result: the scheduler does, and hands it out by `Context`."""

    result_type: ClassVar[Any] = None
    """The type of `Outcome.result`, which a step's record keeps as JSON."""
    is_bookkeeping: ClassVar[bool] = False
    """Whether it serves opbuild and not the user, and so is shown only with -v."""
    is_per_profile: ClassVar[bool] = False
    """Whether each profile has its own record and log of it."""

    def __init__(
        self,
        name: str,
        needs: Iterable["Node[Any] | None"] = (),
        library: str | None = None,
        follows: Iterable["Node[Any]"] = (),
    ) -> None:
        """`needs` are the nodes whose results it uses. `library` is the library that it works on.

        It also waits for the nodes in `follows` that are in the run, whether or not they succeed.
        """
        self.name = name
        self.needs = tuple(node for node in needs if node)
        self.follows = tuple(follows)
        self.library = library

    def attribute(self, findings: Iterable[Finding]) -> tuple[Finding, ...]:
        """Return the findings, each marked with this node's library unless it names one."""
        return tuple(replace(found, library=found.library or self.library) for found in findings)
