"""Deciding whether a step's last result still holds, and recording a new one."""

from dataclasses import dataclass, replace
from typing import Any

from opbuild.engine.key import Key, file_changes, setting_changes, summarise
from opbuild.engine.records import Record, from_json, to_json
from opbuild.engine.state import BuildState
from opbuild.engine.step import Outcome, Step

_UNFINISHED = "its last run did not finish"


@dataclass(frozen=True)
class Verdict:
    key: Key
    record: Record | None
    reason: str | None
    """Why the step must run; None where it is fresh."""
    inputs_changed: bool = False


class Freshness:
    def __init__(self, state: BuildState) -> None:
        self._state = state
        self._digests = state.digests

    def judge(self, step: Step[Any]) -> Verdict:
        key = step.key()
        record = self._state.records.get(step.name)
        if record and record.doubt == _UNFINISHED:
            return Verdict(key, None, _UNFINISHED, inputs_changed=True)
        if record is None or (last := self.outcome(step, record)) is None:
            return Verdict(key, None, "no earlier result", inputs_changed=True)
        changes = [
            *file_changes(record.files, key.files.digests),
            *setting_changes(record.settings, key.settings),
            *file_changes(record.discovered, self._digests.files(record.discovered).digests),
        ]
        if reason := summarise(changes) or record.doubt:
            return Verdict(key, record, reason, inputs_changed=True)
        damage = file_changes(record.outputs, self._digests.files(record.outputs).digests)
        reason = f"its output {summarise(damage)}" if damage else step.drift(last.result)
        return Verdict(key, record, reason)

    def outcome(self, step: Step[Any], record: Record) -> Outcome[Any] | None:
        """The outcome that a record holds, unless it is damaged."""
        try:
            result = from_json(step.result_type, record.result)
        except ValueError:
            return None
        outputs = [self._digests.path(name) for name in record.outputs]
        return Outcome(result, outputs, list(record.discovered), record.findings)

    def last(self, step: Step[Any]) -> Outcome[Any] | None:
        """The step's last outcome, fresh or not."""
        record = self._state.records.get(step.name)
        return self.outcome(step, record) if record else None

    def begin(self, step: Step[Any]) -> None:
        if not step.atomic:
            self._state.records.put(step.name, Record(doubt=_UNFINISHED))

    def finish(
        self, step: Step[Any], key: Key, outcome: Outcome[Any], started_ns: int, seconds: float
    ) -> Record:
        """Record a success. Inputs that moved meanwhile leave the step stale."""
        self._digests.epoch += 1
        discovered = self._digests.files(outcome.discovered)
        record = Record(
            settings=key.settings,
            files=key.files.digests,
            discovered=discovered.digests,
            outputs=self._digests.files(outcome.outputs).digests,
            result=to_json(step.result_type, outcome.result),
            findings=tuple(outcome.findings),
            seconds=seconds,
        )
        now = step.key()
        moved = (now.files | discovered).changed_after(started_ns)
        if moved or now != key:
            record = replace(record, doubt=f"{summarise(moved) or 'an input'} changed while it ran")
        inside = f"{self._digests.name(self._state.folder)}/"
        self._state.ledger.add(
            {n: d for n, d in record.outputs.items() if not n.startswith(inside)}
        )
        self._state.records.put(step.name, record)
        return record
