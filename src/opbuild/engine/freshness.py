"""Whether a step's last result still holds."""

from dataclasses import dataclass, replace
from typing import Any

from opbuild.engine import reasons, records
from opbuild.engine.context import Context, recorded_outcome
from opbuild.engine.digests import digest_of
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.records import Record
from opbuild.engine.step import Step
from opbuild.engine.world import World


@dataclass(frozen=True)
class Verdict:
    key: Key
    reason: str | None = None
    """Why the step must run; None where it is fresh."""
    inputs_changed: bool = False
    """Whether the reason lies in its inputs, and not in its outputs or its record."""
    last: Outcome[Any] | None = None
    last_seconds: float | None = None

    @property
    def reason_to_ask(self) -> str | None:
        """Why only the tool can tell whether a step that looks fresh really is."""
        if self.reason or not self.last:
            return None
        return self.last.discovered.incomplete


def judge(step: Step[Any], context: Context) -> Verdict:
    """Compare a step's record with the world as it is now."""
    key = step.key(context)
    record = context.record(step)
    last = recorded_outcome(step, record, context.world)
    verdict = Verdict(key, last=last, last_seconds=record.seconds if record else None)
    if context.is_forced:
        return replace(verdict, reason="--clean was given")
    if step.always_runs:
        return replace(verdict, reason="runs every time")
    if record and not record.is_finished:
        return replace(verdict, reason="its last run did not finish")
    if not record or not last:
        return replace(verdict, reason="no earlier result")
    if reason := changed_inputs(record, key, context.world):
        return replace(verdict, reason=reason, inputs_changed=True)
    outputs = context.world.files(record.outputs).digests
    if damage := reasons.file_changes(record.outputs, outputs):
        return replace(verdict, reason=f"its output {reasons.summarise(damage)}")
    if record.shortcut and not context.allows_shortcuts:
        return replace(verdict, reason=record.shortcut)
    return replace(verdict, reason=step.drift(context, last.result))


def changed_since_last_run(step: Step[Any], context: Context) -> str | None:
    """Say how a step's own inputs have changed. A need that this run lacks is taken as it was."""
    outcomes = dict(context.outcomes)
    for need in step.needs:
        if known := context.outcome(need) or context.last_outcome(need):
            outcomes[need] = known
        else:
            return f"{need.name} has no result"
    verdict = judge(step, replace(context, outcomes=outcomes))
    if not verdict.inputs_changed:
        return None
    return verdict.reason


def changed_discoveries(record: Record, world: World) -> list[str]:
    """Describe each input that the tool said it read, and that has changed since."""
    changes = reasons.file_changes(record.discovered, world.files(record.discovered).digests)
    for folder, digest in record.folders:
        if world.folder_digest(folder) != digest:
            changes.append(f"{folder.label or folder.path} changed")
    for name, digest in record.variables.items():
        if variable_digest(world, name) != digest:
            changes.append(f"${name} changed")
    return changes


def variable_digest(world: World, name: str) -> str:
    """Return what a record keeps of a variable, whose value may be a secret."""
    return digest_of(world.variable(name))


def changed_inputs(record: Record, key: Key, world: World) -> str | None:
    """Say how the inputs differ from those of a record, if they do."""
    changes = [
        *reasons.file_changes(record.files, key.files.digests),
        *reasons.setting_changes(record.settings, key.settings, key.labels),
        *changed_discoveries(record, world),
    ]
    if changes:
        return reasons.summarise(changes)
    if record.commands != digest_of(key.commands):
        return reasons.command_change(record.words, records.shown_words(key.commands))
    return record.untrusted_reason
