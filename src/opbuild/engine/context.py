"""What a step may use to compute its key: the `World`, and the values other steps returned."""

import threading
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from opbuild.engine.head_start import HeadStart
from opbuild.engine.node import Discovered, Node, Outcome, Result
from opbuild.engine.records import Record
from opbuild.engine.state import BuildState
from opbuild.engine.typed_json import from_json
from opbuild.engine.world import World


@dataclass
class Context:
    """One variant's view of a run: its state folder, and the outcomes of the nodes so far."""

    state: BuildState
    is_forced: bool = False
    """Whether the user asked for a rebuild that uses no cache."""
    outcomes: dict[Node[Any], Outcome[Any]] = field(default_factory=dict)
    """The outcomes of the nodes that have succeeded in this run."""
    failed_outcomes: dict[Node[Any], Outcome[Any]] = field(default_factory=dict)
    """The outcomes of the steps that finished in this run but reported an error."""
    variant: str | None = None
    """The variant that this context's nodes belong to, as it is named in messages."""
    allows_shortcuts: bool = False
    """Whether precompiled headers and replays may be used. They can change a library's bytes."""
    head_start: HeadStart | None = None
    part_locks: defaultdict[str, threading.Lock] = field(
        default_factory=lambda: defaultdict(threading.Lock)
    )
    """A lock for each sub-step that `runs_once`, by the sub-step's name."""

    @property
    def world(self) -> World:
        return self.state.world

    def result(self, node: Node[Result]) -> Result:
        """Return the `Outcome.result` of one of the caller's dependencies."""
        outcome: Outcome[Result] = self.outcomes[node]
        return outcome.result

    def outcome(self, node: Node[Result] | None) -> Outcome[Result] | None:
        """Return a node's outcome in this run, or None if the node failed or has not run yet."""
        if node is None:
            return None
        return self.outcomes.get(node)

    def last_outcome(self, step: Node[Result]) -> Outcome[Result] | None:
        """Return the recorded outcome of a step's last run, even if the step is now stale."""
        return recorded_outcome(step, self.record(step), self.world)

    def record(self, step: Node[Any]) -> Record | None:
        return self.state.record(self.state.name_of(step))


def recorded_outcome(
    step: Node[Result], record: Record | None, world: World
) -> Outcome[Result] | None:
    """Return the outcome in a record, or None if the record is missing, unfinished or invalid."""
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
