"""Deciding whether a step is fresh or stale, and explaining why it is stale."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from opbuild.engine import records
from opbuild.engine.context import Context, recorded_outcome
from opbuild.engine.digests import ABSENT, digest_of
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.records import Record
from opbuild.engine.step import Step
from opbuild.engine.world import World

_DIGEST = re.compile(r"[0-9a-f]{32}")
_LONGEST_SHOWN = 60
_MOST_SHOWN = 3


@dataclass(frozen=True)
class Verdict:
    """Whether a step is stale and why, with its current key and its last recorded outcome."""

    key: Key
    reason: str | None = None
    """Why the step must run, or None if the step is fresh."""
    inputs_changed: bool = False
    """Whether the step is stale because of its inputs, rather than its outputs or its record."""
    last: Outcome[Any] | None = None
    last_seconds: float | None = None

    @property
    def reason_to_rerun(self) -> str | None:
        """Why a step that looks fresh must still run its tool: some inputs are not known."""
        if self.reason or not self.last:
            return None
        return self.last.discovered.incomplete


def judge(step: Step[Any], context: Context) -> Verdict:
    """Decide whether a step is stale, by comparing its record with the current state."""
    key = step.key(context)
    record = context.record(step)
    last = recorded_outcome(step, record, context.world)
    verdict = Verdict(key, last=last, last_seconds=record.seconds if record else None)
    if context.is_forced:
        return replace(verdict, reason="--clean was given")
    if step.always_runs:
        return replace(verdict, reason="runs every time")
    if record and not record.is_finished:
        return replace(verdict, reason="its last run failed or was stopped")
    if not record or not last:
        return replace(verdict, reason="no earlier result")
    if reason := changed_inputs(record, key, context.world):
        return replace(verdict, reason=reason, inputs_changed=True)
    outputs = context.world.files(record.outputs).digests
    if damage := file_changes(record.outputs, outputs):
        return replace(verdict, reason=f"its output {summarise(damage)}")
    if record.shortcut and not context.allows_shortcuts:
        return replace(verdict, reason=record.shortcut)
    return replace(verdict, reason=step.drift(context, last.result))


def changed_since_last_run(step: Step[Any], context: Context) -> str | None:
    """Describe how a step's inputs have changed since its last run, or return None.

    For a dependency outside this run, use its last recorded result.
    """
    outcomes = dict(context.outcomes)
    for need in step.needs:
        if known := context.outcome(need) or context.last_outcome(need):
            outcomes[need] = known
        else:
            return f"{need.name} has no result"
    verdict = judge(step, Context(context.state, outcomes=outcomes, variant=context.variant))
    if not verdict.inputs_changed:
        return None
    return verdict.reason


def changed_discoveries(record: Record, world: World) -> list[str]:
    """Describe each discovered input that has changed since the record was written."""
    changes = file_changes(record.discovered, world.files(record.discovered).digests)
    for folder, digest in record.folders:
        if world.folder_digest(folder) != digest:
            changes.append(f"{folder.label or folder.path} changed")
    for name, digest in record.variables.items():
        if variable_digest(world, name) != digest:
            changes.append(f"${name} changed")
    return changes


def variable_digest(world: World, name: str) -> str:
    """Hash an environment variable's value. Records hold only the hash, as it may be a secret."""
    return digest_of(world.variable(name))


def changed_inputs(record: Record, key: Key, world: World) -> str | None:
    """Describe how the current inputs differ from the recorded inputs, or return None."""
    changes = [
        *file_changes(record.files, key.files.digests),
        *setting_changes(record.settings, key.settings, key.labels),
        *changed_discoveries(record, world),
    ]
    if changes:
        return summarise(changes)
    if record.commands != digest_of(key.commands):
        return command_change(record.words, records.masked_words(key.commands))
    return record.untrusted_reason


def file_changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    if old == new:
        return []
    changes = []
    for name in sorted({*old, *new}):
        before = old.get(name, ABSENT)
        after = new.get(name, ABSENT)
        if before == after:
            continue
        if before == ABSENT:
            changes.append(f"{name} is new")
        elif after == ABSENT:
            changes.append(f"{name} is gone")
        else:
            changes.append(f"{name} changed")
    return changes


def setting_changes(
    old: Mapping[str, str], new: Mapping[str, str], labels: Mapping[str, str]
) -> list[str]:
    changes = []
    for name in dict.fromkeys([*new, *old]):
        if old.get(name) == new.get(name):
            continue
        change = f"{labels.get(name, name)} changed"
        before = old.get(name, "unset") or '""'
        after = new.get(name, "unset") or '""'
        if _is_readable(before) and _is_readable(after):
            change += f" from {before} to {after}"
        changes.append(change)
    return changes


def command_change(old: Sequence[str], new: Sequence[str]) -> str:
    """Describe a changed command by listing the arguments that were added and removed."""
    before, after = set(old), set(new)
    gained = [word for word in new if word not in before and _is_readable(word)]
    lost = [word for word in old if word not in after and _is_readable(word)]
    if gained and lost:
        return f"the command has {summarise(gained)} in place of {summarise(lost)}"
    if gained:
        return f"the command has gained {summarise(gained)}"
    if lost:
        return f"the command has lost {summarise(lost)}"
    return "the command changed"


def summarise(items: Sequence[str]) -> str:
    """Join the first few distinct items with commas, and say how many more there are."""
    unique = list(dict.fromkeys(items))
    text = ", ".join(unique[:_MOST_SHOWN])
    if len(unique) > _MOST_SHOWN:
        text += f", and {len(unique) - _MOST_SHOWN} more"
    return text


def _is_readable(value: str) -> bool:
    return len(value) <= _LONGEST_SHOWN and not _DIGEST.search(value)
