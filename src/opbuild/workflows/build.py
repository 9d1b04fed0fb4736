"""`all`, `op`, `check`, `bench` and `status`."""

import difflib
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from opbuild.engine import lock
from opbuild.engine.api import Context
from opbuild.engine.scheduler import Mode
from opbuild.model import Code, Failure
from opbuild.project.library import Library
from opbuild.steps.ops.sources_plan import SourcesPlan
from opbuild.steps.ops.target import TargetStep
from opbuild.steps.plan import Goals, Plan, Policy
from opbuild.steps.tensorflow.configure import ConfigureStep
from opbuild.steps.tensorflow.wheel import WheelStep
from opbuild.tf.tree import CONFIGURE_RC
from opbuild.workflows.request import Request
from opbuild.workflows.session import Session, session
from opbuild.workflows.variant_run import VariantRun

_RISK_OF_A_FALSE_DIFFERENCE = 0.05  # For a whole run of `bench`, however many rows it has.


def build_all(request: Request, *, clean: bool = False, dry_run: bool = False) -> None:
    mode = Mode.BUILD
    if dry_run:  # Showing commands and checking the lock file both need the tools' versions.
        mode = Mode.PREVIEW if request.verbose or request.locked else Mode.DRY_RUN
    with session(request, mode, is_forced=clean) as run:

        def goals(variant: VariantRun) -> Goals:
            plan = variant.plan
            checks = plan.preflight()
            if clean:  # These checks must run before `bazel clean` discards anything.
                checks += plan.compile_checks()
            return [
                *checks,
                *plan.lock_checks(locked=request.locked),
                *plan.clean(run.wanted_outputs),
                *plan.proofs(list(variant.project.libraries.values()), with_tests=True),
            ]

        if dry_run and (other := lock.lock_holder(run.context.state)):
            request.report.notes.append(f"{other} is running here now. Its steps show as stale.")
        passed = run.reach(goals)
        if dry_run and request.verbose:
            for variant in passed:
                commands = _dry_run_commands(variant.plan, variant.context)
                request.report.notes += map(variant.note, commands)


def status(request: Request, *, check: bool) -> None:
    build_all(replace(request, verbose=False), dry_run=True)
    report = request.report
    report.stale_is_failure = check
    for position, finding in enumerate(report.findings):
        if finding.code is Code.OP_SHADOWED:  # This stops a build, but `status` builds nothing.
            report.findings[position] = finding.as_warning()


def build_ops(request: Request, names: Sequence[str], *, test: bool = False) -> None:
    with session(request, policy=_edit_loop_policy(request)) as run:
        libraries = _find_libraries(run, names)
        run.reach(lambda variant: _edit_loop(variant, libraries[variant], request, with_tests=test))


def check_ops(request: Request, names: Sequence[str]) -> None:
    with session(request, policy=_edit_loop_policy(request)) as run:
        libraries = _find_libraries(run, names)

        def goals(variant: VariantRun) -> Goals:
            checks = [variant.plan.proof.checks[library.name] for library in libraries[variant]]
            return [*_edit_loop(variant, libraries[variant], request, with_tests=False), *checks]

        run.reach(goals)


def bench_ops(request: Request, names: Sequence[str]) -> None:
    with session(request, policy=_edit_loop_policy(request)) as run:
        libraries = _find_libraries(run, names)
        risk = _RISK_OF_A_FALSE_DIFFERENCE / sum(map(len, libraries.values()))
        steps = {
            variant: [
                variant.plan.proof.bench(library, _named_ops(variant, library, names), risk)
                for library in libraries[variant]
            ]
            for variant in run.variants
        }

        def goals(variant: VariantRun) -> Goals:
            building = _edit_loop(variant, libraries[variant], request, with_tests=False)
            return [*building, *steps[variant]]

        run.reach(goals)
        for variant in run.variants:
            for step in steps[variant]:
                request.report.benchmarks += step.benchmarks(variant.context)


def _edit_loop_policy(request: Request) -> Policy:
    return Policy(builds_wheel=False, is_edit_loop=not request.wants_exact_bytes)


def _named_ops(variant: VariantRun, library: Library, names: Sequence[str]) -> list[str]:
    """Return the library's ops that are in `names`, or [] if the whole library is meant."""
    if not names or library.name in names:
        return []
    by_name = _by_op_name(variant)
    return [name for name in dict.fromkeys(names) if by_name.get(name) is library]


def _edit_loop(
    variant: VariantRun, libraries: Sequence[Library], request: Request, *, with_tests: bool
) -> Goals:
    """Return the goals that build and verify the libraries without rebuilding TensorFlow."""
    if not libraries:
        return []
    plan = variant.plan
    return [
        *plan.library_checks(libraries),
        *plan.lock_checks(locked=request.locked),
        *plan.wheel_is_current(libraries),
        *plan.proofs(libraries, with_tests=with_tests),
    ]


def _find_libraries(run: Session, names: Sequence[str]) -> dict[VariantRun, list[Library]]:
    """For each variant, return the libraries that match `names`, or all if `names` is empty."""
    found = {}
    known: list[str] = []
    for variant in run.variants:
        by_name = dict(variant.project.libraries)
        if not all(name in by_name for name in names):
            by_name = _by_op_name(variant)
        known += by_name
        libraries = [by_name[name] for name in names or by_name if name in by_name]
        found[variant] = list(dict.fromkeys(libraries))
    for name in names:
        if name not in known:
            raise _no_such_op(name, list(dict.fromkeys(known)))
    if not known:
        raise Failure.of(Code.CONFIG_INVALID, "The config has no ops.", "Add an [ops.NAME] table.")
    return found


def _by_op_name(variant: VariantRun) -> dict[str, Library]:
    """Index libraries by library name, by each op in `provides`, and by each op last verified."""
    libraries = variant.project.libraries
    known = dict(libraries)
    for library in libraries.values():
        for op_name in library.table.provides:
            known.setdefault(op_name, library)
    for library in libraries.values():
        if last := variant.context.last_outcome(variant.plan.proof.verify[library.name]):
            for op in last.result.ops:
                known.setdefault(op.name, library)
    return known


def _no_such_op(name: str, known: Sequence[str]) -> Failure:
    fix = (
        "Give one of the known names, or no name to select every op. The name of an op inside a "
        "library is known once that library has been built."
    )
    if not known:
        fix = "Add an [ops.NAME] table."
    if close := difflib.get_close_matches(name, known, n=1, cutoff=0.5):
        fix = f"Did you mean {close[0]}?"
    message = f"The config has no op {name}. Known names: {', '.join(known) or 'none'}."
    return Failure.of(Code.CONFIG_INVALID, message, fix)


def _dry_run_commands(plan: Plan, context: Context) -> Iterator[str]:
    """Yield a line for each command. The tool steps must already have results in `context`."""
    if plan.install and (requirements := plan.environment.requirements()):
        yield f"environment: pip install {shlex.join(requirements)}"
    will_configure = False
    if plan.configure and plan.wheel:
        will_configure = plan.configure.will_run_script
        yield from _tree_commands(plan.configure, plan.wheel, context)
    tensorflow = context.outcome(plan.tensorflow)
    facts = tensorflow.result.facts if tensorflow else None
    if tensorflow:
        yield from _shared_commands(plan.sources, context)
    if tensorflow and plan.xla_bridge:
        yield f"{plan.xla_bridge.name}: {plan.xla_bridge.command(context)}"
    for step in plan.builds.values():
        if isinstance(step, TargetStep):
            bazel = step.bazel(context, facts, assume_configured=will_configure)
            yield f"{step.name}: {bazel.command(['build', step.label])}"
        elif tensorflow:  # The compiler flags are unknown until TensorFlow is installed.
            for command in step.commands(context):
                yield f"{step.name}: {command}"


def _shared_commands(plan: SourcesPlan, context: Context) -> Iterator[str]:
    for generator in plan.generators:
        yield f"{generator.name}: {generator.command(context)}"
    for helper in plan.helpers.values():
        recipe = helper.recipe(context)
        for source in helper.code.sources():
            yield f"{helper.name}: {recipe.command(source)}"


def _tree_commands(configure: ConfigureStep, wheel: WheelStep, context: Context) -> Iterator[str]:
    if configure.will_run_script:
        yield f"{configure.name}: {configure.command(context)}"
    for line in wheel.tree.read(CONFIGURE_RC).splitlines():
        yield f"{CONFIGURE_RC}: {line}"
    bazel = wheel.workspace.bazel(context, assume_configured=configure.will_run_script)
    yield f"{wheel.name}: {bazel.command(['build', wheel.tree.wheel_target])}"
