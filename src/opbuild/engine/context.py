"""What a step may consult when it makes its key: the world, and the results of other steps."""

from dataclasses import dataclass, field
from typing import Any

from opbuild.engine.node import Discovered, Node, Outcome, Result
from opbuild.engine.records import Record
from opbuild.engine.state import BuildState
from opbuild.engine.typed_json import from_json
from opbuild.engine.world import World


@dataclass
class Context:
    state: BuildState
    is_forced: bool = False
    """Whether the user asked for a rebuild that reads no cache."""
    outcomes: dict[Node[Any], Outcome[Any]] = field(default_factory=dict)
    """Of the nodes that have passed in this run."""
    failed_outcomes: dict[Node[Any], Outcome[Any]] = field(default_factory=dict)
    """Of the steps that have run to their end in this run, and found an error."""
    variant: str | None = None
    """The name by which the user knows the variant that its nodes belong to."""
    allows_shortcuts: bool = False
    """Whether precompiled headers and replays may be used. They can change a library's bytes."""

    @property
    def world(self) -> World:
        return self.state.world

    def result(self, node: Node[Result]) -> Result:
        """Return the result of a node that the caller needs."""
        outcome: Outcome[Result] = self.outcomes[node]
        return outcome.result

    def outcome(self, node: Node[Result] | None) -> Outcome[Result] | None:
        """Return a node's outcome in this run; None if it has failed or has not been reached."""
        if node is None:
            return None
        return self.outcomes.get(node)

    def last_outcome(self, step: Node[Result]) -> Outcome[Result] | None:
        """Return what a step came to when it last ran, whether or not that is still fresh."""
        return recorded_outcome(step, self.record(step), self.world)

    def record(self, step: Node[Any]) -> Record | None:
        return self.state.record(self.state.name_of(step))


def recorded_outcome(
    step: Node[Result], record: Record | None, world: World
) -> Outcome[Result] | None:
    """Return the outcome that a record holds; None where it has none that fits the step."""
    if record is None or not record.is_finished:
        return None
    try:
        result = from_json(step.result_type, record.result)
    except ValueError:
        return None
    discovered = Discovered(
        files=list(record.discovered),
        folders=[folder for folder, _ in record.folders],
        variables=list(record.variables),
        incomplete=record.incomplete,
    )
    outputs = [world.path(name) for name in record.outputs]
    return Outcome(result, discovered, record.findings, outputs, shortcut=record.shortcut)
