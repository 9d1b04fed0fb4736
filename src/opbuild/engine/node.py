"""`Node`, the base class of steps and checks, and the `Outcome` that a node produces."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from opbuild.engine.folders import Folder
from opbuild.engine.key import Key
from opbuild.engine.records import Record
from opbuild.model import Finding

Result = TypeVar("Result")


@dataclass(frozen=True)
class Discovered:
    """The files, folders and variables that a tool read. They are known only after it has run."""

    files: Sequence[str | Path] = ()
    """Includes the paths where the tool looked for a file and found none."""
    folders: Sequence[Folder] = ()
    variables: Sequence[str] = ()
    incomplete: str | None = None
    """Why inputs may be missing here. If set, the tool always runs, and the store is not used."""


@dataclass(frozen=True)
class CheckedInputs:
    """A step's inputs at its start, if the step has itself checked that they did not change."""

    key: Key
    discovered: Record
    """A record from which the step's discovered inputs are copied."""


@dataclass(frozen=True)
class Outcome(Generic[Result]):
    """What running a step or evaluating a check produced."""

    result: Result
    """The value that is passed to the nodes that depend on this node."""
    discovered: Discovered = field(default_factory=Discovered)
    findings: Sequence[Finding] = ()
    """An error fails the step. A warning is repeated in every run while the step stays fresh."""
    outputs: Sequence[Path] | None = None
    """The files that the step wrote. None means exactly its declared outputs."""
    remark: str = ""
    """A short note about this run, shown next to the step's duration."""
    untrusted_reason: str | None = None
    """Why this outcome may not match the current inputs. If set, the step stays stale."""
    shortcut: str | None = None
    """Why the outputs may not be byte for byte the same as those of a clean build.

    If set, the outcome is not put in the store, and is stale in a run that forbids shortcuts.
    """
    reproducible: bool = True
    """If False, the same inputs may give another result later, so the store does not keep it."""
    checked_inputs: CheckedInputs | None = None
    """If set, the inputs are not read again after the run. That is slow for a large tree."""
    changed_nothing: bool = False
    """True if the tool found its outputs up to date. The step is then reported as fresh."""


class Node(Generic[Result]):
    """A step or a check. Get the value that a node returned from `Context.result`."""

    result_type: ClassVar[Any] = None
    """The type of `Outcome.result`, used to save the result as JSON in the step's record."""
    is_bookkeeping: ClassVar[bool] = False
    """Whether the node is internal work that the user did not ask for, shown only with -v."""
    is_per_profile: ClassVar[bool] = False
    """Whether the node has a separate record and log for each build profile."""

    def __init__(
        self,
        name: str,
        needs: Iterable["Node[Any] | None"] = (),
        library: str | None = None,
        follows: Iterable["Node[Any]"] = (),
    ) -> None:
        """`needs` are the node's dependencies, and `library` names the library that it works on.

        The node also waits for each node in `follows` that is in the run, even if that node fails.
        """
        self.name = name
        self.needs = tuple(node for node in needs if node)
        self.follows = tuple(follows)
        self.library = library

    def attribute(self, findings: Iterable[Finding]) -> tuple[Finding, ...]:
        """Return the findings, with this node's library filled in if a finding names no library."""
        return tuple(replace(found, library=found.library or self.library) for found in findings)
