"""Workflows for `opbuild.backend`: build the ops for the TensorFlow in pip's target environment."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.config.load import Options, load_all
from opbuild.config.schema import TensorFlowTable
from opbuild.engine import disk
from opbuild.engine.api import World, query
from opbuild.engine.graph import with_dependencies
from opbuild.project import pymodule
from opbuild.project.variants import Variants, open_configs
from opbuild.steps.dist.assemble import AssembleStep
from opbuild.steps.dist.contents import add_stub
from opbuild.steps.dist.python_part import PrebuiltWheel
from opbuild.steps.plan import Goals
from opbuild.tools.python import interpreter, pip
from opbuild.tools.python.own_tools import PackagingTools
from opbuild.tools.python.unpacked_wheel import UnpackedWheel
from opbuild.workflows.request import Request
from opbuild.workflows.session import Session, session
from opbuild.workflows.variant_run import VariantRun


@dataclass(frozen=True)
class PipTarget:
    """The Python that pip installs the package into, and its TensorFlow version."""

    python: str
    tensorflow_version: str
    is_editable: bool


def find_target(python: str, *, is_editable: bool) -> PipTarget | None:
    """Describe `python` as an install target, or return None if it has no TensorFlow."""
    world = World(Path.cwd())
    facts = interpreter.inspect(interpreter.find(python, world), world)
    if not facts.tensorflow_dir:
        return None
    owners = pip.owners(facts, facts.tensorflow_dir, world)
    return PipTarget(str(facts.executable), owners[0].version if owners else "unknown", is_editable)


def build_ops(request: Request, target: PipTarget) -> None:
    with _session(request, target) as run:
        run.reach(_goals)


def add_ops(
    request: Request, target: PipTarget, wheel: PrebuiltWheel, out_dir: Path
) -> Path | None:
    """Add the ops to the wrapped backend's wheel. Return the new wheel, or None if a step fails."""
    with _session(request, target) as run:
        goals, opened = _goals(run.only), run.opened
        builds = [run.only.plan.variant_build()]
        rule = replace(opened.shipping_rule, scope=opened.only.scope)
        rule.validate()
        rule.require(builds[0].gradients)
        assemble = AssembleStep(
            wheel, builds, rule, opened.library_outputs, with_dependencies(goals), is_for_pip=True
        )
        run.reach(lambda _: [assemble])
        assembled = run.context.outcome(assemble)
        if not assembled:
            return None
        path = out_dir / assembled.result.path.name
        disk.copy(assembled.result.path, path)
        return path


def add_links_to_ops(
    request: Request, target: PipTarget, wheel: PrebuiltWheel, out_dir: Path
) -> Path:
    """Make an editable wheel, whose modules forward to the project's output folder."""
    opened = _open(request.options, target)
    project, state = opened.only, opened.state
    tools = PackagingTools(state.world, query)
    output_dirs = list(map(str, project.layout.configured_dirs))
    with disk.scratch(out_dir) as folder, disk.scratch(out_dir) as packed_dir:
        unpacked = UnpackedWheel(tools.unpack(wheel.path, folder))
        for library in project.loadable_libraries:
            if not library.selector:
                name = library.module_name
                unpacked.write(f"{name}.py", pymodule.selector_text(name, output_dirs))
                add_stub(unpacked, name, state.world.text(library.stub.path))
        packed = tools.pack(unpacked.folder, packed_dir)
        path = out_dir / packed.name
        disk.copy(packed, path)
    return path


def _goals(variant: VariantRun) -> Goals:
    libraries = list(variant.project.libraries.values())
    return [*variant.plan.preflight(), *variant.plan.proofs(libraries, with_tests=False)]


def _session(request: Request, target: PipTarget) -> AbstractContextManager[Session]:
    return session(replace(request, wants_exact_bytes=True), opened=_open(request.options, target))


def _open(options: Options, target: PipTarget) -> Variants:
    """Open the config with [tensorflow] replaced by pip's target, and a separate output folder."""
    chosen, others = load_all(options)
    config, origin = chosen[0]
    overrides = {
        "tensorflow": TensorFlowTable(python=target.python),
        "build": config.build.model_copy(update={"cxx11_abi": None}),
    }
    for_target = (config.model_copy(update=overrides), replace(origin, variant=None))
    if target.is_editable and any(table.output for table in config.ops.values()):
        # The package loads the library from its `output` path, so no separate folder is used.
        return open_configs([for_target], [*chosen, *others])
    folder_name = f"_pip-{target.tensorflow_version}"  # A variant's name cannot start with "_".
    if target.is_editable:
        folder_name += "-editable"
    return open_configs([for_target], [*chosen, *others], folder_name=folder_name)
