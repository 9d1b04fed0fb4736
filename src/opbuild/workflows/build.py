"""`all`, `op` and `status`."""

import difflib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from opbuild.diagnose import project as diagnose
from opbuild.engine import freshness
from opbuild.engine.step import Step
from opbuild.model.errors import Failure
from opbuild.model.findings import Code, Finding
from opbuild.steps.library import Library
from opbuild.workflows import pinning, preview
from opbuild.workflows.checks import preflight, toolkit_against_tree
from opbuild.workflows.session import Request, Session, graph_of, session


def build_all(request: Request, *, clean: bool = False, dry_run: bool = False) -> None:
    with session(request, dry_run=dry_run, force=clean) as run:
        plan, findings = run.plan, run.report.findings
        findings += preflight(run.project)
        run.run(plan.tools)
        findings += toolkit_against_tree(run.project, plan)
        findings += pinning.check(run, locked=request.locked)
        run.run([plan.clean])
        _build(run, request, list(run.project.libraries.values()), test=True)
        if dry_run and request.verbose and not run.scheduler.failed:
            run.report.notes += preview.commands(run.project, plan, run.scheduler.context)


def status(request: Request, *, check: bool) -> None:
    build_all(replace(request, verbose=False), dry_run=True)
    report = request.report
    report.stale_is_failure = check
    report.findings = [f.as_warning() if f.code is Code.OP_SHADOWED else f for f in report.findings]


def build_ops(request: Request, names: Sequence[str], *, test: bool = False) -> None:
    with session(request) as run:
        libraries = list(dict.fromkeys(_find_library(run, name) for name in names))
        if run.plan.wheel and not run.scheduler.adopt(run.plan.wheel):
            message = "There is no wheel yet, and `opbuild op` never builds one."
            raise Failure.of(Code.TENSORFLOW_STALE, message, "Run `opbuild all`.")
        run.run(run.plan.tools if request.locked else run.plan.tools_for(libraries))
        run.report.findings += pinning.check(run, locked=request.locked)
        run.run([run.plan.environment])
        if not run.failed:
            run.report.findings += _wheel_staleness(run, libraries)
        _build(run, request, libraries, test=test)


def _build(run: Session, request: Request, libraries: Sequence[Library], *, test: bool) -> None:
    plan = run.plan
    run.run([plan.tensorflow])
    if request.locked:  # Only now is it known what the installs came to.
        run.report.findings += pinning.check(run, locked=True)
    tests = [plan.tests.get(library.name) for library in libraries if test]
    goals: list[Step[Any] | None] = [plan.verify[library.name] for library in libraries]
    goals += [plan.database for library in libraries if library.table.sources]
    if run.failed:
        run.run(goals, tests)
        return
    run.run(goals)
    if clashes := _clashes(run, libraries):
        run.report.findings += clashes
        run.run(tests)
    else:
        # One library's failure is no reason to leave another's tests out.
        run.scheduler.settle(graph_of(tests))


def _clashes(run: Session, libraries: Sequence[Library]) -> list[Finding]:
    """Between these libraries, and with the others as they were last verified."""
    verify = run.plan.verify
    for name in verify.keys() - {library.name for library in libraries}:
        run.scheduler.adopt(verify[name])
    facts = {name: step.result.load for name, step in verify.items() if step.outcome}
    return list(diagnose.clashes(facts, [library.name for library in libraries]))


def _wheel_staleness(run: Session, libraries: Sequence[Library]) -> list[Finding]:
    if not (run.plan.wheel and run.plan.tree):
        return []
    reason: str | None = "its tools have not been identified"
    if all(map(run.scheduler.adopt, run.plan.tree.tools)):
        verdict = freshness.judge(run.plan.wheel, run.scheduler.context)
        reason = verdict.reason if verdict.inputs_changed else None
    if reason is None:
        return []
    message = f"The tree has moved on since the wheel was built: {reason}."
    finding = Finding(Code.TENSORFLOW_STALE, message, "Run `opbuild all`.")
    # These are compiled against the tree, or into it, and not against what is installed.
    from_tree = any(not (each.table.sources or each.workspace) for each in libraries)
    return [finding if from_tree else finding.as_warning()]


def _find_library(run: Session, name: str) -> Library:
    """By its table's name, by `provides`, or by an op that it was last seen to hold."""
    libraries = run.project.libraries
    known = {op: each for each in libraries.values() for op in each.table.provides} | libraries
    for library in libraries.values() if name not in known else ():
        last = run.scheduler.context.last_outcome(run.plan.verify[library.name])
        known = {op.name: library for op in (last.result.ops if last else ())} | known
    if name in known:
        return known[name]
    close = difflib.get_close_matches(name, known, n=1, cutoff=0.5)
    raise Failure.of(
        Code.CONFIG_INVALID,
        f"The config has no op {name}. It has: {', '.join(known) or 'none'}.",
        f"Did you mean {close[0]}?" if close else f"Add an [ops.{name}] table.",
    )
