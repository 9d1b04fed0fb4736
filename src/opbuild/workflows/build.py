"""`all`, `op`, `check` and `status`."""

import difflib
from collections.abc import Sequence
from dataclasses import replace

from opbuild.engine.scheduler import Mode
from opbuild.model.errors import Failure
from opbuild.model.findings import Code
from opbuild.project.library import Library
from opbuild.steps.plan import Goals, Plan, Policy
from opbuild.workflows import preview
from opbuild.workflows.session import Request, Session, session


def build_all(request: Request, *, clean: bool = False, dry_run: bool = False) -> None:
    mode = Mode.BUILD
    if dry_run:  # Commands cannot be shown, nor a lock compared, without the tools' versions.
        mode = Mode.PREVIEW if request.verbose or request.locked else Mode.DRY_RUN
    with session(request, mode, is_forced=clean) as run:
        plan = run.plan
        checks = plan.preflight()
        if clean:  # Else `bazel clean` would come before them.
            checks += plan.compile_checks()
        has_passed = run.reach(
            [
                *checks,
                *plan.lock_checks(locked=request.locked),
                *plan.clean(run.wanted_outputs),
                *plan.proofs(list(run.project.libraries.values()), with_tests=True),
            ]
        )
        if dry_run and request.verbose and has_passed:
            request.report.notes += preview.commands(plan, run.context)


def status(request: Request, *, check: bool) -> None:
    build_all(replace(request, verbose=False), dry_run=True)
    report = request.report
    report.stale_is_failure = check
    for position, finding in enumerate(report.findings):
        if finding.code is Code.OP_SHADOWED:  # It would stop a build, but nothing is being built.
            report.findings[position] = finding.as_warning()


def build_ops(request: Request, names: Sequence[str], *, test: bool = False) -> None:
    with session(request, policy=Policy(builds_wheel=False)) as run:
        libraries = _find_libraries(run, names)
        run.reach(_edit_loop(run.plan, libraries, locked=request.locked, with_tests=test))


def check_ops(request: Request, names: Sequence[str]) -> None:
    with session(request, policy=Policy(builds_wheel=False)) as run:
        libraries = _find_libraries(run, names) or list(run.project.libraries.values())
        if not libraries:
            fix = "Add an [ops.NAME] table."
            raise Failure.of(Code.CONFIG_INVALID, "The config has no op to check.", fix)
        goals = _edit_loop(run.plan, libraries, locked=request.locked, with_tests=False)
        run.reach([*goals, *(run.plan.proof.checks[library.name] for library in libraries)])


def _edit_loop(
    plan: Plan, libraries: Sequence[Library], *, locked: bool, with_tests: bool
) -> Goals:
    """Return the goals that prove some libraries with the wheel that there is."""
    return [
        *plan.library_checks(libraries),
        *plan.lock_checks(locked=locked),
        *plan.wheel_is_current(libraries),
        *plan.proofs(libraries, with_tests=with_tests),
    ]


def _find_libraries(run: Session, names: Sequence[str]) -> list[Library]:
    return list(dict.fromkeys(_find_library(run, name) for name in names))


def _find_library(run: Session, name: str) -> Library:
    """Find a library by its table's name, by `provides`, or by an op that it last held."""
    known = dict(run.project.libraries)
    if name in known:
        return known[name]
    for library in run.project.libraries.values():
        for op_name in library.table.provides:
            known.setdefault(op_name, library)
    for library in run.project.libraries.values():
        if last := run.context.last_outcome(run.plan.proof.verify[library.name]):
            for op in last.result.ops:
                known.setdefault(op.name, library)
    if name in known:
        return known[name]

    fix = f"Add an [ops.{name}] table."
    if close := difflib.get_close_matches(name, known, n=1, cutoff=0.5):
        fix = f"Did you mean {close[0]}?"
    message = f"The config has no op {name}. It has: {', '.join(known) or 'none'}."
    raise Failure.of(Code.CONFIG_INVALID, message, fix)
