"""Adds each variant's libraries to the wheel of ops, with their dependencies, and tags it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from opbuild.config.schema import DistTable
from opbuild.diagnose import shipping
from opbuild.engine.api import Job
from opbuild.model import Failure, Finding
from opbuild.steps.dist import platform_tag
from opbuild.steps.dist.bundling import Bundler
from opbuild.steps.dist.contents import Contents
from opbuild.steps.dist.dependencies import DependencyFinder, is_named_by
from opbuild.steps.dist.external import ExternalFolders
from opbuild.steps.dist.preflight import VariantBuild
from opbuild.tools.cxx import elf
from opbuild.tools.python.own_tools import PackagingTools
from opbuild.tools.python.unpacked_wheel import UnpackedWheel


@dataclass
class Repairer:
    builds: Sequence[VariantBuild]
    table: DistTable
    is_for_pip: bool
    """pip installs the wheel on this machine, so the wheel can do without a manylinux tag."""
    tools: PackagingTools
    job: Job
    scratch: Callable[[], Path]
    """Returns a new temporary folder."""
    _bundlers: dict[VariantBuild, Bundler] = field(default_factory=dict)

    def add_libraries(
        self, wheel: UnpackedWheel, python_tags: Sequence[tuple[str, str]]
    ) -> UnpackedWheel:
        """Return the finished wheel, which may be in another folder."""
        # Repair per variant: each may need a different shared library with the same name.
        for build in self.builds:
            copies = Contents(wheel, self.builds, self.job).add_libraries(build)
            bundler = self._bundlers[build] = self._bundler(build, copies)
            bundler.prepare(copies, wheel)
            wheel.tag_for_this_machine(python_tags)
            repaired = self._with_manylinux_tag(wheel, bundler) if self.table.manylinux else None
            if repaired:
                wheel = repaired
            else:
                bundler.copy_dependencies(wheel)
        for bundler in self._bundlers.values():
            bundler.add_run_paths(wheel)
        return wheel

    def external_libraries(self) -> dict[str, dict[str, Path | None]]:
        """Return where the build found each library that was left out, by variant and by name."""
        return {build.name or "": bundler.external for build, bundler in self._bundlers.items()}

    def unused_external_entries(self, wheel: UnpackedWheel) -> list[Finding]:
        """Return a warning for each entry of dist.external that names no dependency."""
        if not self.table.external:
            return []
        names = {Path(name).name for path in wheel.elf_files() for name in elf.needed(path)}
        carried: list[str] = []
        for bundler in self._bundlers.values():
            names |= bundler.finder.seen_names
            carried += bundler.carried
        return [
            shipping.external_is_unused(entry, carried)
            for entry in self.table.external
            if not any(is_named_by([entry], name) for name in names)
        ]

    def _bundler(self, build: VariantBuild, copies: dict[Path, Path]) -> Bundler:
        world, tensorflow = self.job.world, self.job.result(build.tensorflow).facts
        # A variant's `linkopts` may name the base config's build of another library.
        configured = {each.configured_path: copies[each.path] for each in build.libraries}
        finder = DependencyFinder(tensorflow, copies | configured, self.table.external, self.job)
        sites = [tensorflow.folder.parent, *build.python.current().site_dirs]
        unpacked_sdist = world.resolve(world.root) if world.is_file("PKG-INFO") else None
        is_for_this_machine = self.is_for_pip and not world.variable("CIBUILDWHEEL")
        folders = ExternalFolders(sites, is_for_this_machine, unpacked_sdist)
        return Bundler(finder, folders, self.tools, self.job, self.scratch())

    def _with_manylinux_tag(self, wheel: UnpackedWheel, bundler: Bundler) -> UnpackedWheel | None:
        """Run auditwheel. If it fails, say why, and return None if the wheel needs no such tag."""
        excluded = sorted({name for each in self._bundlers.values() for name in each.excluded})
        packed = self.tools.pack(wheel.folder, self.scratch())
        try:
            repaired = self.tools.repair(packed, self.scratch(), bundler.folder, excluded)
        except Failure as failure:
            causes = platform_tag.why_untaggable(wheel.elf_files(), bundler.carried)
            if not self.is_for_pip:
                raise Failure(*(causes or failure.findings)) from failure
            reasons = " ".join(finding.full_text for finding in causes or failure.findings)
            self.job.announce(f"{reasons}\nThe wheel is tagged for this machine instead.")
            return None
        return UnpackedWheel(self.tools.unpack(repaired, self.scratch()))
