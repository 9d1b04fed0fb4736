"""Making an sdist, for `dist --sdist` and for `opbuild.backend`."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from opbuild.config.location import FILE_NAME
from opbuild.diagnose.sdist import needs_a_tree
from opbuild.model import Code, Failure
from opbuild.model.report import Notice
from opbuild.project import packaging
from opbuild.project.build_inputs import BuildInputs
from opbuild.project.library import TargetLibrary
from opbuild.project.opening import Project
from opbuild.project.variants import Variants, open_variants
from opbuild.project.workspace_files import WorkspaceFiles
from opbuild.steps.dist.assemble import AssembleStep
from opbuild.steps.dist.backend import BackendStep
from opbuild.steps.dist.sdist import PackSdistStep, SdistCheck
from opbuild.steps.dist.sdist_contents import SdistContents
from opbuild.steps.dist.sdist_proof import SdistProofStep
from opbuild.steps.plan import Goals
from opbuild.tools.python.own_tools import build_time
from opbuild.tools.python.sdist_file import Sdist
from opbuild.workflows.request import Request
from opbuild.workflows.session import Session
from opbuild.workflows.variant_run import VariantRun


def complete(request: Request, sdist: Path, started_ns: int, out_dir: Path) -> None:
    """Copy the wrapped backend's sdist to `out_dir`, adding op sources and omitting private files.

    `started_ns` is the time when the wrapped backend started.
    """
    opened = open_variants(request.options)
    opened.shipping_rule.validate()
    contents = SdistContents(_inputs(opened, opened.all, are_records_current=False))
    archive = Sdist.read(sdist)
    left_out = contents.complete(archive, started_ns)
    archive.write(out_dir / sdist.name, int(build_time(opened.state.world)))
    for notice in contents.notices(left_out):
        request.sink(Notice(notice))


def preflight(variant: VariantRun, opened: Variants) -> SdistCheck:
    """Return a check that the files named in the config can go into an sdist.

    Raise `Failure` if no sdist could build the variant.
    """
    if opened.config_file.name != FILE_NAME:
        message = f"An sdist is built from its {FILE_NAME}, and not from {opened.config_file.name}."
        raise Failure.of(Code.NOT_SHIPPED, message, f"Rename the file to {FILE_NAME}.")
    for library in variant.project.libraries.values():
        if isinstance(library, TargetLibrary) and not library.has_own_workspace:
            raise Failure(needs_a_tree(library.name))
    return SdistCheck(partial(_inputs, opened, (), are_records_current=False))


def pack_step(
    run: Session, assemble: AssembleStep, backend: BackendStep | None, after: Goals, out_dir: Path
) -> PackSdistStep:
    built = [variant.project for variant in run.variants]
    find_inputs = partial(_inputs, run.opened, built, are_records_current=True)
    return PackSdistStep(assemble, backend, find_inputs, out_dir, after)


def proof_steps(run: Session, pack: PackSdistStep) -> dict[VariantRun, SdistProofStep]:
    """Return the steps that build each variant from the sdist, one after another."""
    proofs: dict[VariantRun, SdistProofStep] = {}
    for variant in run.variants:
        project = variant.project
        steps = ["compiler", *(code.step_name for code in project.source_sets)]
        steps += [generator.step_name for generator in project.generators.values()]
        build = variant.plan.variant_build()
        proofs[variant] = SdistProofStep(pack, build, steps, follows=list(proofs.values()))
    return proofs


def _inputs(
    opened: Variants, observed: Collection[Project], *, are_records_current: bool
) -> BuildInputs:
    """Find every variant's inputs. For variants in `observed`, add what their steps last read."""
    state = opened.state
    inputs = BuildInputs(opened.shipping_rule)
    inputs.need([opened.config_file], "This file is needed to build the ops.")
    system = packaging.build_system(opened.chosen[0].config.dist, state.world)
    inputs.add_packaging(has_backend=bool(system))
    for project in opened.all:
        last_read = partial(_last_read, opened, project if project in observed else None)
        config = project.config
        inputs.add_flags(config.build.copts, "build.copts")
        for key, text in (("build.compiler", config.build.compiler), ("bazel.cc", config.bazel.cc)):
            if text:
                inputs.add_program(text, key)
        inputs.add_observed(project.scope.expand(config.tensorflow.patches))
        for generator in project.generators.values():
            inputs.add_generator(generator, last_read(generator.step_name))
        for code in project.source_sets:
            inputs.add_code(code, config.build.copts)
            use = f"{code.name} is built from this file." if are_records_current else None
            inputs.add_observed(last_read(code.step_name), use)
        for library in project.libraries.values():
            inputs.add_python(library)
            if not are_records_current:  # `dist` takes what a gradient reads from its wheel.
                inputs.add_observed(last_read(f"gradient:{library.name}"))
            if isinstance(library, TargetLibrary) and library.has_own_workspace:
                files = WorkspaceFiles(state.world, [state.store.folder])
                inputs.add_workspace(library.workspace, files.snapshot(library.workspace).digests)
    return inputs


def _last_read(opened: Variants, project: Project | None, step: str) -> Sequence[str]:
    record = opened.state_of(project).record(step) if project else None
    return list(record.discovered) if record else []
