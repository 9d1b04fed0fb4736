"""`dist:assemble`: pack the user's Python code and every variant's libraries into one wheel."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opbuild.diagnose import shipping
from opbuild.engine.api import Context, Job, Node, Outcome, UncachedStep
from opbuild.model import Finding
from opbuild.project.shipping_rule import ShippingRule
from opbuild.steps.dist import contents
from opbuild.steps.dist.bundling import Bundler
from opbuild.steps.dist.contents import Contents
from opbuild.steps.dist.dependencies import DependencyFinder
from opbuild.steps.dist.extras import tensorflow_extras
from opbuild.steps.dist.preflight import VariantBuild
from opbuild.steps.dist.python_part import PythonPart
from opbuild.tools.python.own_tools import PackagingTools
from opbuild.tools.python.unpacked_wheel import UnpackedWheel


@dataclass(frozen=True)
class Assembled:
    path: Path
    packages: tuple[str, ...]
    requirements: tuple[str, ...]
    carried: tuple[str, ...]
    """The shared libraries that auditwheel has copied in."""
    members: tuple[str, ...]
    libraries: dict[str, dict[str, str]]
    """Each library's path in the wheel, by variant name and then by library name."""
    left_out: dict[str, Finding]
    """For each file left out of the wheel of ops, by its path there: the error if it is needed."""


class AssembleStep(UncachedStep[Assembled]):
    """Makes the wheel of ops. It stays in the state folder until it has passed its tests."""

    result_type = Assembled

    def __init__(
        self,
        python_part: PythonPart,
        builds: Sequence[VariantBuild],
        rule: ShippingRule,
        outputs: Collection[Path],
        proofs: Sequence[Node[Any]],
    ) -> None:
        """`outputs` are the files built for all variants. All `proofs` must pass first."""
        super().__init__("dist:assemble", [*proofs, *python_part.needs])
        self._python_part = python_part
        self._builds = builds
        self._rule = rule
        self._outputs = outputs

    def run(self, job: Job) -> Outcome[Assembled]:
        tools = PackagingTools(job.world, job.run)
        with ExitStack() as stack:

            def scratch() -> Path:
                return stack.enter_context(job.scratch())

            selection = self._python_part.unpack(scratch(), self._rule, job)
            wheel = selection.wheel
            selection.add_included_and_generated()
            contents.remove_outputs(wheel, self._outputs, job.world)
            requirements, python_tags = wheel.requirements, wheel.python_tags()
            Contents(wheel, self._builds, job).add_python()
            selection.require_what_is_used()
            if selection.left_out:
                job.announce(self._rule.notice(dict(selection.left_out.values())))
            if self._python_part.takes_extras:
                wheel.add_extras(tensorflow_extras(self._builds, job))

            # Repair per variant: each may need a different shared library with the same name.
            excluded: set[str] = set()
            bundlers = []
            for build in self._builds:
                copies = Contents(wheel, self._builds, job).add_libraries(build)
                # A variant's `linkopts` may name the base config's build of another library.
                configured = {each.configured_path: copies[each.path] for each in build.libraries}
                tensorflow = job.result(build.tensorflow).facts
                finder = DependencyFinder(tensorflow, copies | configured, job)
                bundler = Bundler(finder, tools, job, scratch())
                bundler.prepare(copies, wheel)
                bundlers.append(bundler)
                excluded |= bundler.excluded
                wheel.tag_for_this_machine(python_tags)
                packed = tools.pack(wheel.folder, scratch())
                repaired = tools.repair(packed, scratch(), bundler.folder, sorted(excluded))
                wheel = UnpackedWheel(tools.unpack(repaired, scratch()))
            for bundler in bundlers:
                bundler.add_run_paths(wheel)

            packed = tools.pack(wheel.folder, scratch())
            path = self._rule.layout.dist_dir / packed.name
            job.gate.copy(packed, path)
            carried = sorted(library.name for library in wheel.folder.glob("*.libs/*"))
            members = wheel.members()
            job.note("\n".join(f"packed {name}" for name in members))
            result = Assembled(
                path,
                tuple(wheel.packages),
                tuple(requirements),
                tuple(carried),
                tuple(members),
                Contents(wheel, self._builds, job).library_names(),
                selection.refusals("The installed wheel fails without this file."),
            )
            findings = list(self._local_paths(wheel, job))
        return Outcome(result, findings=findings, outputs=[path])

    def _local_paths(self, wheel: UnpackedWheel, context: Context) -> Iterator[Finding]:
        """Warn if the wheel of ops contains the absolute path of the project or TensorFlow."""
        folders = [self._rule.layout.root]
        folders += [context.result(build.tensorflow).facts.folder for build in self._builds]
        for folder in folders:
            if members := wheel.members_naming(folder):
                yield shipping.path_in_wheel(folder, members)
