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
from opbuild.steps.dist import contents, evidence, platform_tag
from opbuild.steps.dist.contents import Contents
from opbuild.steps.dist.extras import tensorflow_extras
from opbuild.steps.dist.gradient_modules import add_modules_beside
from opbuild.steps.dist.preflight import VariantBuild
from opbuild.steps.dist.python_part import PythonPart
from opbuild.steps.dist.repair import Repairer
from opbuild.tools.python import manylinux
from opbuild.tools.python.own_tools import PackagingTools
from opbuild.tools.python.unpacked_wheel import UnpackedWheel


@dataclass(frozen=True)
class Assembled:
    path: Path
    packages: tuple[str, ...]
    requirements: tuple[str, ...]
    carried: tuple[str, ...]
    """The shared libraries that were copied in, because the ops load them."""
    members: tuple[str, ...]
    libraries: dict[str, dict[str, str]]
    """Each library's path in the wheel, by variant name and then by library name."""
    left_out: dict[str, Finding]
    """For each file left out of the wheel of ops, by its path there: the error if it is needed."""
    external: dict[str, dict[str, Path | None]]
    """Where the build found each shared library that users install, by variant and by name."""
    tensorflow_glibc: str | None
    """The oldest glibc that a variant's TensorFlow allows."""
    newer_symbols: tuple[str, ...]
    """The symbols for which the wheel needs a newer system than that TensorFlow does."""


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
        *,
        is_for_pip: bool = False,
    ) -> None:
        """`outputs` are the files built for all variants. All `proofs` must pass first."""
        super().__init__("dist:assemble", [*proofs, *python_part.needs])
        self._python_part = python_part
        self._builds = builds
        self._rule = rule
        self._outputs = outputs
        self._is_for_pip = is_for_pip

    def run(self, job: Job) -> Outcome[Assembled]:
        tools = PackagingTools(job.world, job.run)
        with ExitStack() as stack:

            def scratch() -> Path:
                return stack.enter_context(job.scratch())

            selection = self._python_part.unpack(scratch(), self._rule, job)
            wheel = selection.wheel
            selection.add_included_and_generated()
            for gradient in sorted({path for build in self._builds for path in build.gradients}):
                add_modules_beside(gradient, wheel, self._rule)
            contents.remove_outputs(wheel, self._outputs, job.world)
            requirements, python_tags = wheel.requirements, wheel.python_tags()
            Contents(wheel, self._builds, job).add_python()
            selection.require_what_is_used()
            if selection.left_out:
                job.announce(self._rule.notice(dict(selection.left_out.values())))
            for notice in evidence.notices(self._builds, job):
                job.announce(notice)
            if self._python_part.takes_extras:
                wheel.add_extras(tensorflow_extras(self._builds, job))

            table = self._rule.scope.config.dist
            repairer = Repairer(self._builds, table, self._is_for_pip, tools, job, scratch)
            wheel = repairer.add_libraries(wheel, python_tags)

            packed = tools.pack(wheel.folder, scratch())
            path = self._rule.layout.dist_dir / packed.name
            job.gate.copy(packed, path)
            carried = sorted(library.name for library in wheel.folder.glob("*.libs/*"))
            members = wheel.members()
            job.note("\n".join(f"packed {name}" for name in members))
            floor = platform_tag.tensorflow_floor(self._builds, job)
            result = Assembled(
                path,
                tuple(wheel.packages),
                tuple(requirements),
                tuple(carried),
                tuple(members),
                Contents(wheel, self._builds, job).library_names(),
                selection.refusals("The installed wheel fails without this file."),
                repairer.external_libraries(),
                manylinux.dotted(floor) if floor else None,
                tuple(platform_tag.symbols_above(floor, wheel.elf_files()) if floor else ()),
            )
            findings = [*self._local_paths(wheel, job), *repairer.unused_external_entries(wheel)]
        return Outcome(result, findings=findings, outputs=[path])

    def _local_paths(self, wheel: UnpackedWheel, context: Context) -> Iterator[Finding]:
        """Warn if the wheel of ops contains the absolute path of the project or TensorFlow."""
        folders = [self._rule.layout.root]
        folders += [context.result(build.tensorflow).facts.folder for build in self._builds]
        for folder in folders:
            if members := wheel.members_naming(folder):
                yield shipping.path_in_wheel(folder, members)
