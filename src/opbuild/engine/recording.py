"""Saving a step's outcome in its record and in the store, and restoring it from the store."""

import os
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from opbuild.engine import freshness, records
from opbuild.engine.context import Context, recorded_outcome
from opbuild.engine.digests import digest_of
from opbuild.engine.freshness import Verdict
from opbuild.engine.node import Discovered, Outcome
from opbuild.engine.records import Record
from opbuild.engine.step import Step
from opbuild.engine.typed_json import to_json
from opbuild.engine.world import World

_CHANGED = "an input changed while it ran"


def begin(step: Step[Any], context: Context) -> int:
    """Mark a non-atomic step as unfinished before it runs. Return the file system's time."""
    if not step.atomic:
        context.state.put_record(context.state.name_of(step), Record(is_finished=False))
    return context.state.filesystem_time_ns()


def finish(
    step: Step[Any],
    context: Context,
    verdict: Verdict,
    outcome: Outcome[Any],
    started_ns: int,
    seconds: float | None,
) -> Outcome[Any]:
    """Record a successful run. If an input changed during the run, the step stays stale."""
    world = context.world
    outputs = outcome.outputs
    if outputs is None:
        outputs = [output.path for output in step.outputs]
    world.invalidate(outputs)
    checked = outcome.checked_inputs
    record = replace(
        checked.discovered if checked else _discoveries(outcome.discovered, world),
        incomplete=outcome.discovered.incomplete,
        outputs=world.files(outputs).digests,
        executables=tuple(world.name(path) for path in outputs if _is_executable(path)),
        result=to_json(step.result_type, outcome.result),
        findings=tuple(outcome.findings),
        seconds=seconds,
        shortcut=outcome.shortcut,
        untrusted_reason=_changed_during_run(step, context, verdict, outcome, started_ns)
        or outcome.untrusted_reason,
    )
    is_cacheable = not (record.untrusted_reason or record.incomplete or record.shortcut)
    if step.shareable and outcome.reproducible and is_cacheable:
        paths = {name: world.path(name) for name in record.outputs}
        context.state.store.put(_store_key(step, verdict), record, paths)
    _save_record(step, context, verdict, record)
    return replace(outcome, outputs=outputs, untrusted_reason=record.untrusted_reason)


def restore(step: Step[Any], context: Context, verdict: Verdict) -> Outcome[Any] | None:
    """Restore a step's outputs from the store. Return None if no entry has the same inputs."""
    if context.is_forced or not step.shareable or verdict.reason_to_rerun:
        return None
    store_key = _store_key(step, verdict)
    for record in context.state.store.candidates(store_key):
        outcome = recorded_outcome(step, record, context.world)
        if not outcome or freshness.changed_discoveries(record, context.world):
            continue
        if step.drift(context, outcome.result):
            continue
        if _copy_from_store(step, context, store_key, record):
            context.world.invalidate(record.outputs)
            _save_record(step, context, verdict, record)
            return outcome
    return None


def _discoveries(read: Discovered, world: World) -> Record:
    return Record(
        discovered=world.files(read.files).digests,
        folders=tuple((folder, world.folder_digest(folder)) for folder in read.folders),
        variables={name: freshness.variable_digest(world, name) for name in read.variables},
    )


def _copy_from_store(step: Step[Any], context: Context, store_key: str, record: Record) -> bool:
    """Copy a record's outputs from the store into the project. Return whether that succeeded."""
    blobs = context.state.store.take(store_key, record)
    if blobs is None:
        return False
    for name, blob in blobs.items():
        output = step.output_at(context.world.path(name))
        if output is None:
            return False
        mode = 0o755 if name in record.executables else 0o644
        try:
            context.state.gate.copy(blob, output, mode)
        except OSError:  # Another run has just evicted the blob.
            return False
    return True


def _save_record(step: Step[Any], context: Context, verdict: Verdict, record: Record) -> None:
    """Save a step's record with its key, and delete its obsolete outputs in the state folder."""
    key = verdict.key
    with_key = replace(
        record,
        settings=key.settings,
        files=key.files.digests,
        commands=digest_of(key.commands),
        words=records.masked_words(key.commands),
    )
    context.state.put_record(context.state.name_of(step), with_key)
    if not verdict.last:
        return
    for path in verdict.last.outputs or ():
        is_superseded = context.world.name(path) not in record.outputs  # Such as an old wheel.
        if is_superseded and path.is_relative_to(context.state.folder):
            context.state.gate.remove(step.output_at(path) or path)


def _store_key(step: Step[Any], verdict: Verdict) -> str:
    """Return the step's key in the store. It includes the class, which determines the work done."""
    return digest_of([type(step).__qualname__, verdict.key.digest])


def _changed_during_run(
    step: Step[Any], context: Context, verdict: Verdict, outcome: Outcome[Any], started_ns: int
) -> str | None:
    """Describe the inputs that changed while the step ran, even if they were changed back."""
    if outcome.checked_inputs:
        return None if outcome.checked_inputs.key == verdict.key else _CHANGED
    world = context.world
    key = step.key(context)
    inputs = key.files | world.files(outcome.discovered.files)
    changed = inputs.changed_after(started_ns)
    single_files = [name for name in inputs.digests if name in world.observed.files]
    changed += map(world.name, _replaced_along(map(world.absolute, single_files), started_ns))
    for snapshot in key.folders.values():
        changed += snapshot.changed_after(started_ns)
    for folder in outcome.discovered.folders:
        changed += world.changed_in(folder, started_ns)
    if changed:
        return f"{freshness.summarise(changed)} changed while it ran"
    return None if key == verdict.key else _CHANGED


def is_touched(paths: Collection[str], since_ns: int, world: World) -> bool:
    """Return whether any of these absolute paths has been written or replaced after `since_ns`."""
    world.invalidate()
    return bool(world.files(paths).changed_after(since_ns) or _replaced_along(paths, since_ns))


def _replaced_along(paths: Iterable[str], since_ns: int) -> list[str]:
    """Return the symlinks and folders along these paths that were replaced after `since_ns`."""
    pending = [path.removesuffix("/.").rstrip("/") for path in paths]
    seen = set()
    replaced = []
    while pending:
        path = pending.pop()
        if path in seen:
            continue
        seen.add(path)
        parent = os.path.dirname(path)
        pending.append(parent)
        with suppress(OSError):
            if os.path.islink(path):
                pending.append(os.path.join(os.path.realpath(parent), os.readlink(path)))
            if _was_replaced(path, since_ns):
                replaced.append(path)
    return replaced


def _was_replaced(path: str, since_ns: int) -> bool:
    status = os.lstat(path)
    if status.st_ctime_ns <= since_ns:
        return False
    if not stat.S_ISDIR(status.st_mode):
        return stat.S_ISLNK(status.st_mode)
    # Changing a folder's entries updates both mtime and ctime. Renaming it updates only ctime.
    parent_changed = os.stat(os.path.dirname(path)).st_mtime_ns > since_ns
    return parent_changed and status.st_ctime_ns != status.st_mtime_ns


def _is_executable(path: Path) -> bool:
    return bool(path.stat().st_mode & stat.S_IXUSR)
