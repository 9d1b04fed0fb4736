"""`dist:assemble`: the user's Python and every variant's libraries, as one wheel."""

import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opbuild.diagnose import shipping
from opbuild.engine.api import Context, Job, Key, Node, Outcome, Step
from opbuild.model import Finding
from opbuild.project.shipping_rule import ShippingRule
from opbuild.steps.dist import contents
from opbuild.steps.dist.bundling import Bundler
from opbuild.steps.dist.contents import Contents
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
    """By a variant's name and then a library's: the library's name in the wheel."""
    left_out: dict[str, Finding]
    """By the name that a file would have had in the wheel: the error if it proves to be needed."""


class AssembleStep(Step[Assembled]):
    """Makes the wheel, which stays in the state folder until it has been proven."""

    result_type = Assembled
    always_runs = True  # A backend may read anything.

    def __init__(
        self,
        python_part: PythonPart,
        builds: Sequence[VariantBuild],
        rule: ShippingRule,
        outputs: Collection[Path],
        proofs: Sequence[Node[Any]],
    ) -> None:
        """`outputs` are those of every variant's libraries. `proofs` must all have passed."""
        super().__init__("dist:assemble", [*proofs, *python_part.needs])
        self._python_part = python_part
        self._builds = builds
        self._rule = rule
        self._layout = rule.layout
        self._outputs = outputs

    def key(self, context: Context) -> Key:
        return Key()

    def run(self, job: Job) -> Outcome[Assembled]:
        tools = PackagingTools(Path(sys.executable), job.world, job.run)
        with ExitStack() as stack:

            def scratch() -> Path:
                return stack.enter_context(job.scratch())

            selection = self._python_part.unpack(scratch(), tools, self._rule, job)
            wheel = selection.wheel
            selection.add_meant_files()
            contents.remove_outputs(wheel, self._outputs, job.world)
            requirements, python_tags = wheel.requirements, wheel.python_tags()
            Contents(wheel, self._builds, job).add_python()
            selection.require_what_is_used()
            if selection.left_out:
                job.announce(self._rule.notice(dict(selection.left_out.values())))
            if self._python_part.takes_extras:
                wheel.add_extras(self._extras(job))

            # One variant at a time: each may need its own build of a library of the same name.
            excluded: set[str] = set()
            for build in self._builds:
                bundler = Bundler(job.result(build.tensorflow).facts, tools, job, scratch())
                bundler.prepare(self._add_libraries(wheel, build, job))
                excluded |= bundler.excluded
                wheel.tag_for_this_machine(python_tags)
                packed = tools.pack(wheel.folder, scratch())
                repaired = tools.repair(packed, scratch(), bundler.folder, sorted(excluded))
                wheel = UnpackedWheel(tools.unpack(repaired, scratch()))

            packed = tools.pack(wheel.folder, scratch())
            path = self._layout.dist_dir / packed.name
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
                {
                    build.name or "": self._library_names(wheel, build, job)
                    for build in self._builds
                },
                selection.refusals("The installed wheel fails without it."),
            )
            findings = list(self._local_paths(wheel, job))
        return Outcome(result, findings=findings, outputs=[path])

    def _add_libraries(
        self, wheel: UnpackedWheel, build: VariantBuild, job: Job
    ) -> dict[Path, Path]:
        """Copy a variant's libraries into the wheel, and return the place of each copy."""
        names = self._library_names(wheel, build, job)
        for library in build.libraries:
            wheel.add(names[library.name], library.path)
        return {library.path: wheel.folder / names[library.name] for library in build.libraries}

    def _library_names(self, wheel: UnpackedWheel, build: VariantBuild, job: Job) -> dict[str, str]:
        places = Contents(wheel, self._builds, job)
        return {each.name: str(places.library_name(each, build)) for each in build.libraries}

    def _extras(self, context: Context) -> dict[str, str]:
        """Return the TensorFlow of each variant, as an extra.

        As a requirement, it would make pip install `tensorflow` over `tensorflow-cpu`.
        """
        extras = {}
        for build in self._builds:
            owners = build.python.owners(context.result(build.tensorflow).facts.folder)
            if owners and not build.downloads.tree:
                extras[build.name or "tensorflow"] = f"{owners[0].name}=={owners[0].version}"
        return extras

    def _local_paths(self, wheel: UnpackedWheel, context: Context) -> Iterator[Finding]:
        """Yield a warning if the wheel names the project's folder, or a TensorFlow's."""
        folders = [self._layout.root]
        folders += [context.result(build.tensorflow).facts.folder for build in self._builds]
        for folder in folders:
            if members := wheel.members_naming(folder):
                yield shipping.path_in_wheel(folder, members)
