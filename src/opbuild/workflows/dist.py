"""`dist`: build the selected variants, pack them into one wheel, then install and test it."""

from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path

from opbuild.engine.graph import with_dependencies
from opbuild.model import Finding
from opbuild.project import packaging
from opbuild.project.library import Library, LoadableLibrary
from opbuild.project.opening import Project
from opbuild.steps.dist.assemble import AssembleStep
from opbuild.steps.dist.backend import BackendStep
from opbuild.steps.dist.installed import InstalledWheelStep, WheelCheckerStep, WheelTestStep
from opbuild.steps.dist.preflight import (
    DistinctVariantsCheck,
    PastFailuresCheck,
    ShippableCheck,
    VariantBuild,
    last_check_failed,
)
from opbuild.steps.dist.proof_venv import WheelTestVenv
from opbuild.steps.dist.publish import DEFAULT_FOLDER, DistStep, StoreCheck
from opbuild.steps.dist.python_part import BackendWheel, PlainPackages, PythonPart
from opbuild.steps.dist.sdist import PublishSdistStep
from opbuild.steps.dist.staged_project import StagedProject
from opbuild.steps.plan import Goals
from opbuild.steps.proof.test import TestStep
from opbuild.tools.places import resolve_path
from opbuild.workflows import sdist
from opbuild.workflows.request import Request
from opbuild.workflows.session import Phase, Session, session
from opbuild.workflows.variant_run import VariantRun


def make_wheel(request: Request, out: Path | None, *, with_tests: bool, with_sdist: bool) -> None:
    options = request.options
    if not options.variants:
        options = replace(options, all_variants=True)
    exact = replace(request, options=options, wants_exact_bytes=True)
    with session(exact) as run, ExitStack() as cleanup:
        if len(run.variants) < len(run.opened.chosen):  # A variant's config is invalid.
            return
        plain = run.opened.plain
        out_dir = resolve_path(str(out), Path.cwd()) if out else plain.layout.path(DEFAULT_FOLDER)
        rule, outputs = run.opened.shipping_rule, run.opened.library_outputs
        build_of = {variant: variant.plan.variant_build() for variant in run.variants}
        builds = list(build_of.values())
        python_part = _python_part(run, builds, request)
        if request.is_strict and request.report.findings:  # A warning about the [dist] table.
            return

        # Each variant has goals before the wheel is assembled, and goals after.
        before: dict[VariantRun, Goals] = {}
        for variant, build in build_of.items():
            libraries = list(variant.project.libraries.values())
            tests = _tests_of_the_build(variant, run) if with_tests else []
            before[variant] = [
                *variant.plan.preflight(),
                ShippableCheck(build, rule, out_dir),
                *([sdist.preflight(variant, run.opened)] if with_sdist else []),
                *variant.plan.lock_checks(locked=request.locked),
                *variant.plan.proofs(libraries, with_tests=False),
                *variant.plan.proof.gradients(libraries, tests, for_a_wheel=True),
                *tests,
            ]
        must_pass = [*with_dependencies(chain(*before.values())), DistinctVariantsCheck(builds)]
        assemble = AssembleStep(python_part, builds, rule, outputs, must_pass)

        after: dict[VariantRun, Goals] = {}
        for variant, build in build_of.items():
            installed = InstalledWheelStep(WheelTestVenv(assemble, build, cleanup))
            after[variant] = [installed]
            if with_tests:
                staged = StagedProject(installed.venv, outputs)
                after[variant] += _tests_of_the_wheel(variant, installed, staged, before[variant])
        proofs = list(chain(*after.values()))
        phases: list[Phase] = [lambda each: before[each], [assemble], lambda each: after[each]]
        pack = None
        if with_sdist:
            backend = python_part.step if isinstance(python_part, BackendWheel) else None
            pack = sdist.pack_step(run, assemble, backend, proofs, out_dir)
            from_sdist = sdist.proof_steps(run, pack)
            phases += [[pack], lambda each: [from_sdist[each]]]
            proofs = [*proofs, *from_sdist.values()]

        # Neither file is published unless both have passed.
        publish = DistStep(assemble, [StoreCheck(proofs)] if request.is_strict else proofs, out_dir)
        publish_sdist = PublishSdistStep(pack, [publish], out_dir) if pack else None
        run.reach(*phases, [publish_sdist or publish])
        if published := run.context.outcome(publish):
            request.report.wheel = published.result
        if published_sdist := run.context.outcome(publish_sdist):
            request.report.sdist = published_sdist.result


def _can_test_a_wheel(library: Library) -> bool:
    """Return whether a library's test can use the wheel of ops. A Bazel test rebuilds the op."""
    command = library.table.test
    if not command or not isinstance(library, LoadableLibrary):
        return False
    return Path(command[0]).name not in ("opbuild", "bazel", "bazelisk")


def _tests_of_the_build(variant: VariantRun, run: Session) -> Goals:
    """Return the checks and tests that must pass before the wheel of ops is assembled."""
    libraries, proof = list(variant.project.libraries.values()), variant.plan.proof
    states = [run.opened.state_of(project) for project in run.opened.all]
    own_states = dict.fromkeys([variant.context.state, run.opened.state])
    goals: Goals = [PastFailuresCheck(libraries, list(own_states))]
    for library in libraries:
        if library.table.check or last_check_failed(library, states):
            goals.append(proof.checks[library.name])
        if library.table.test and not _can_test_a_wheel(library):
            goals.append(TestStep(library, proof.verify[library.name]))
    return goals


def _tests_of_the_wheel(
    variant: VariantRun, installed: InstalledWheelStep, staged: StagedProject, before: Goals
) -> Goals:
    """Return the tests of the installed wheel. `before` has the goals that precede assembly."""
    proof = variant.plan.proof
    goals: Goals = []
    for library in installed.venv.build.libraries:
        if _can_test_a_wheel(library):
            goals.append(WheelTestStep(library, installed, staged))
        if library.gradient and proof.checks[library.name] in before:
            goals.append(WheelCheckerStep(library, proof.project_ops, installed, staged))
    return goals


def _python_part(run: Session, builds: list[VariantBuild], request: Request) -> PythonPart:
    project = run.variants[0].project  # This config includes the command-line overrides.
    table = project.config.dist
    system = packaging.build_system(table, run.context.world)
    if system:
        request.report.findings += _ignored_keys(project)
        layout = run.opened.plain.layout
        return BackendWheel(BackendStep(system, layout, is_offline=request.is_offline))
    if not {"name", "version"} <= table.model_fields_set:
        request.report.notes.append("Before you publish the wheel, set dist.name and dist.version.")
    modules = [library.module_name for build in builds for library in build.libraries]
    return PlainPackages(table, project.python.own_packages, list(dict.fromkeys(modules)))


def _ignored_keys(project: Project) -> list[Finding]:
    """Return a warning for each [dist] key that the project's own package metadata overrides."""
    warnings = []
    for key in sorted(project.config.dist.model_fields_set & {"name", "version"}):
        message = f"dist.{key} has no effect, because the project's build backend sets the {key}."
        finding = project.origin.problem(["dist", key], message, f"Remove dist.{key}.")
        warnings.append(replace(finding, variant=None).as_warning())
    return warnings
