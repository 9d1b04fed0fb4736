"""`dist:assemble`: pack the user's Python code and every variant's libraries into one wheel."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from opbuild.diagnose import shipping
from opbuild.engine.api import Context, Job, Node, Outcome, UncachedStep
from opbuild.model import Finding, TensorFlow
from opbuild.project.shipping_rule import ShippingRule
from opbuild.steps.dist import contents
from opbuild.steps.dist.contents import Contents
from opbuild.steps.dist.preflight import VariantBuild
from opbuild.steps.dist.python_part import PythonPart
from opbuild.tf import versions
from opbuild.tools.cxx import elf
from opbuild.tools.python.own_tools import PackagingTools
from opbuild.tools.python.unpacked_wheel import UnpackedWheel

# auditwheel derives the platform tag from these libraries' symbol versions, so do not exclude them.
_SYSTEM_LIBRARY = re.compile(r"(lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)\.so|ld-linux|ld64).*")
_NEVER_BUNDLED = ("libtensorflow_framework.so*", "libcuda.so*", "libnvidia-*")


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
                wheel.add_extras(self._extras(job))

            # Repair per variant: each may need a different shared library with the same name.
            excluded: set[str] = set()
            for build in self._builds:
                bundler = Bundler(job.result(build.tensorflow).facts, tools, job, scratch())
                bundler.prepare(Contents(wheel, self._builds, job).add_libraries(build))
                excluded |= bundler.excluded
                wheel.tag_for_this_machine(python_tags)
                packed = tools.pack(wheel.folder, scratch())
                repaired = tools.repair(packed, scratch(), bundler.folder, sorted(excluded))
                wheel = UnpackedWheel(tools.unpack(repaired, scratch()))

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

    def _extras(self, context: Context) -> dict[str, str]:
        """Return each variant's TensorFlow requirement, to be staged as an optional extra.

        A plain requirement would make pip install `tensorflow` over `tensorflow-cpu`.
        """
        extras = {}
        for build in self._builds:
            owners = build.python.owners(context.result(build.tensorflow).facts.folder)
            if owners and not build.downloads.tree:
                extras[build.name or "tensorflow"] = f"{owners[0].name}=={owners[0].version}"
        return extras

    def _local_paths(self, wheel: UnpackedWheel, context: Context) -> Iterator[Finding]:
        """Warn if the wheel of ops contains the absolute path of the project or TensorFlow."""
        folders = [self._rule.layout.root]
        folders += [context.result(build.tensorflow).facts.folder for build in self._builds]
        for folder in folders:
            if members := wheel.members_naming(folder):
                yield shipping.path_in_wheel(folder, members)


@dataclass
class Bundler:
    """Prepares a variant's libraries for auditwheel, which bundles their shared dependencies."""

    tensorflow: TensorFlow
    tools: PackagingTools
    job: Job
    folder: Path
    """Receives each shared library to bundle, under the name that its dependents load it by."""
    excluded: set[str] = field(default_factory=lambda: set(_NEVER_BUNDLED))
    """The libraries that the running TensorFlow or the GPU's driver provides."""

    def prepare(self, copies: Mapping[Path, Path]) -> None:
        """`copies` maps each built library to its copy in the wheel."""
        framework = self.tensorflow.folder / versions.framework_name(self.tensorflow)
        self.excluded.update(self._dependencies(framework))
        for built, copy in copies.items():
            for name, path in self._dependencies(built).items():
                if path.resolve().is_relative_to(self.tensorflow.folder.resolve()):
                    self.excluded.add(name)
                elif name not in self.excluded:
                    self._stage(name, path)
            self._remove_local_paths(copy)

    def _dependencies(self, library: Path) -> dict[str, Path]:
        """Return the shared libraries that `library` loads, except those on every Linux system."""
        world = self.job.world
        needed = elf.dependencies(
            library,
            [self.tensorflow.folder],
            world,
            lambda command: self.job.run(replace(command, cwd=world.root)),
        )
        found = {}
        for spelling, path in needed.items():
            name = Path(spelling).name
            if path and not _SYSTEM_LIBRARY.fullmatch(name):
                found[name] = world.path(path)
        return found

    def _stage(self, name: str, path: Path) -> None:
        """Put a library in the folder that auditwheel searches first, with local paths removed."""
        staged = self.folder / name
        if os.path.lexists(staged):
            return
        if self.tools.run_path(path) or self._needed_by_path(path):
            self.job.gate.copy(path, staged, mode=0o755)
            self._remove_local_paths(staged)
        else:
            self.job.gate.link(staged, path)

    def _remove_local_paths(self, library: Path) -> None:
        """Remove the build machine's folders from a library's run path and dependency names."""
        if self.tools.run_path(library):
            self.tools.blank_run_path(library)
        for spelling in self._needed_by_path(library):
            self.tools.replace_needed(library, spelling, Path(spelling).name)
            self._blank_folder(library, spelling)

    def _blank_folder(self, library: Path, spelling: str) -> None:
        """Overwrite the folder in the old dependency path that patchelf leaves in a library."""
        # Keep the file name, because the string table may share those bytes with a symbol.
        folder, _, name = os.fsencode(spelling).rpartition(b"/")
        old, new = b"%s/%s\0" % (folder, name), b"%s/%s\0" % (b"X" * len(folder), name)
        self.job.gate.write(library, library.read_bytes().replace(old, new, 1))

    def _needed_by_path(self, library: Path) -> list[str]:
        """Return the dependencies that are recorded by path, because they have no soname."""
        return [spelling for spelling in elf.read(library).needed if "/" in spelling]
