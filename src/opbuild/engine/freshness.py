"""Whether a result still holds: a step's own last one, or one in the store."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from opbuild.engine import files
from opbuild.engine.digests import digest_of
from opbuild.engine.key import Key, file_changes, setting_changes, summarise
from opbuild.engine.records import Record, from_json, to_json
from opbuild.engine.state import BuildState
from opbuild.engine.step import Outcome, Step

_UNFINISHED = "its last run did not finish"


@dataclass(frozen=True)
class Verdict:
    key: Key
    reason: str | None
    """Why the step must run; None where it is fresh."""
    last: Outcome[Any] | None = None
    last_seconds: float | None = None
    inputs_changed: bool = True


class Freshness:
    def __init__(self, state: BuildState, *, forced: bool = False) -> None:
        self.forced = forced
        self._state = state
        self._world = state.world

    def judge(self, step: Step[Any]) -> Verdict:
        key = step.key()
        record = self._state.record(step.name)
        last = self._outcome(step, record) if record else None
        verdict = Verdict(key, None, last, record.seconds if record else None)
        if step.always_runs or self.forced:
            return replace(
                verdict, reason="--clean was given" if self.forced else "runs every time"
            )
        if record and record.doubt == _UNFINISHED:
            return replace(verdict, reason=_UNFINISHED)
        if not (record and last):
            return replace(verdict, reason="no earlier result")
        changes = [
            *file_changes(record.files, key.files.digests),
            *setting_changes(record.settings, key.settings),
            *file_changes(record.discovered, self._world.files(record.discovered).digests),
        ]
        if reason := summarise(changes) or record.doubt:
            return replace(verdict, reason=reason)
        damage = file_changes(record.outputs, self._world.files(record.outputs).digests)
        reason = f"its output {summarise(damage)}" if damage else step.drift(last.result)
        return replace(verdict, reason=reason, inputs_changed=False)

    def last(self, step: Step[Any]) -> Outcome[Any] | None:
        """The step's last outcome, fresh or not."""
        record = self._state.record(step.name)
        return self._outcome(step, record) if record else None

    def restore(self, step: Step[Any], verdict: Verdict) -> Outcome[Any] | None:
        """Put a stored result in place, if one was made from exactly these inputs."""
        if self.forced or not step.shareable:
            return None
        store, address = self._state.store, _address(step, verdict.key)
        for record in store.candidates(address):
            outcome = self._outcome(step, record)
            if (
                outcome
                and all(map(step.may_write, outcome.outputs))
                and self._world.files(record.discovered).digests == record.discovered
                and not step.drift(outcome.result)
                and (blobs := store.take(address, record)) is not None
            ):
                for name, blob in blobs.items():
                    files.publish(
                        blob, self._world.path(name), 0o755 if name in record.executables else 0o644
                    )
                self._world.invalidate()
                self._keep(step, verdict, record)
                return outcome
        return None

    def begin(self, step: Step[Any]) -> None:
        if not step.atomic:
            self._state.put_record(step.name, Record(doubt=_UNFINISHED))

    def finish(
        self,
        step: Step[Any],
        verdict: Verdict,
        outcome: Outcome[Any],
        started_ns: int,
        seconds: float,
    ) -> Outcome[Any]:
        """Record a success. If an input moved meanwhile, it stays stale and is not stored."""
        self._world.invalidate()
        discovered, now = self._world.files(outcome.discovered), step.key()
        moved = (now.files | discovered).changed_after(started_ns)
        if moved or now != verdict.key:
            outcome = replace(
                outcome, doubt=f"{summarise(moved) or 'an input'} changed while it ran"
            )
        record = Record(
            discovered=discovered.digests,
            outputs=self._world.files(outcome.outputs).digests,
            executables=tuple(
                self._world.name(path) for path in outcome.outputs if path.stat().st_mode & 0o100
            ),
            result=to_json(step.result_type, outcome.result),
            findings=tuple(outcome.findings),
            seconds=seconds,
            doubt=outcome.doubt,
        )
        if step.shareable and outcome.reproducible and not outcome.doubt:
            self._state.store.put(_address(step, verdict.key), record, self._paths(record))
        self._keep(step, verdict, record)
        return outcome

    def _keep(self, step: Step[Any], verdict: Verdict, record: Record) -> None:
        inside = f"{self._world.name(self._state.folder)}/"
        for name in record.outputs:
            if not name.startswith(inside):
                self._state.gate.adopt(self._world.path(name))
        whole = replace(record, settings=verdict.key.settings, files=verdict.key.files.digests)
        self._state.put_record(step.name, whole)
        for path in verdict.last.outputs if verdict.last else ():
            name = self._world.name(path)
            if name.startswith(inside) and name not in record.outputs:  # Such as an older wheel.
                path.unlink(missing_ok=True)

    def _outcome(self, step: Step[Any], record: Record) -> Outcome[Any] | None:
        """The outcome that a record holds, unless it is damaged."""
        try:
            result = from_json(step.result_type, record.result)
        except ValueError:
            return None
        outputs = list(self._paths(record).values())
        return Outcome(result, outputs, list(record.discovered), record.findings)

    def _paths(self, record: Record) -> dict[str, Path]:
        return {name: self._world.path(name) for name in record.outputs}


def _address(step: Step[Any], key: Key) -> str:
    return digest_of([step.name, key.digest])
