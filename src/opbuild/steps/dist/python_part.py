"""The user's own part of a wheel: their Python and its metadata, before any op is added."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opbuild.config.schema import DistTable
from opbuild.engine.api import Job, Node
from opbuild.model import Code, Failure, listing
from opbuild.project.packages import OwnPackages
from opbuild.project.shipping_rule import ShippingRule
from opbuild.steps.dist import origins
from opbuild.steps.dist.backend import BackendStep
from opbuild.steps.dist.selection import Selection, is_compiled_in
from opbuild.tools.python.own_tools import PackagingTools
from opbuild.tools.python.unpacked_wheel import UnpackedWheel

_NOT_PACKED = re.compile(r"\..*|.*\.(pyc|o|a)|.*~|BUILD(\.bazel)?|CMakeLists\.txt|Makefile")


class PythonPart(ABC):
    takes_extras = True
    """Whether its metadata may still be added to."""

    @property
    def needs(self) -> list[Node[Any]]:
        return []

    @abstractmethod
    def unpack(
        self, folder: Path, tools: PackagingTools, rule: ShippingRule, job: Job
    ) -> Selection:
        """Put what may be shipped of it in an empty folder."""


@dataclass(frozen=True)
class GivenWheel(PythonPart):
    """A wheel that has been made already, and whose metadata pip has been shown."""

    takes_extras = False
    path: Path
    started_ns: int
    """When the backend began to make it."""

    def unpack(
        self, folder: Path, tools: PackagingTools, rule: ShippingRule, job: Job
    ) -> Selection:
        wheel = UnpackedWheel(tools.unpack(self.path, folder))
        rule.require_public(wheel.requirements)
        return Selection.prune(wheel, origins.find(wheel, rule.layout, self.started_ns), rule)


@dataclass(frozen=True)
class BackendsWheel(PythonPart):
    """What the project's own build backend makes."""

    step: BackendStep

    @property
    def needs(self) -> list[Node[Any]]:
        return [self.step]

    def unpack(
        self, folder: Path, tools: PackagingTools, rule: ShippingRule, job: Job
    ) -> Selection:
        with job.scratch() as scratch:
            started_ns = job.state.filesystem_time_ns()
            made = GivenWheel(self.step.backend(job).build_wheel(scratch), started_ns)
            selection = made.unpack(folder, tools, rule, job)
        if selection.wheel.name.lower() == "unknown":
            message = "The project's build backend does not know the package's name."
            fix = "Add a [project] table to pyproject.toml, with a name and a version."
            raise Failure.of(Code.CONFIG_INVALID, message, fix)
        return selection


@dataclass(frozen=True)
class PlainPackages(PythonPart):
    """The packages beside the config or in src/, for a project that has no build backend."""

    table: DistTable
    packages: OwnPackages
    modules: Sequence[str]
    """The libraries' modules."""

    def unpack(
        self, folder: Path, tools: PackagingTools, rule: ShippingRule, job: Job
    ) -> Selection:
        root, world = self.packages.root, job.world
        name = self.table.name or self.modules[0].partition(".")[0].strip("_")
        readme = root / "README.md"
        description = "" if rule.left_out([readme]) else world.text(readme)
        description = description or f"Import {listing(self.modules)}.\n"
        wheel = UnpackedWheel.create(folder, name, self.table.version, description)
        files = {}
        for licence in filter(world.is_file, world.glob("LICEN[CS]E*", root)):
            files[f"{wheel.info}/{licence.name}"] = licence
        for package in self._packages():
            for path in rule.files_in(package, _is_not_packed):
                files[str(path.relative_to(package.parent))] = path
        return Selection.add(wheel, files, rule)

    def _packages(self) -> list[Path]:
        """Return the packages for users, and any other that holds a library's module."""
        found = self.packages.for_users()
        for module in self.modules:
            if "." in module and (folder := self.packages.folder_of(module)):
                found.append(folder / module.partition(".")[0])
        return list(dict.fromkeys(found))


def _is_not_packed(path: Path) -> bool:
    if _NOT_PACKED.fullmatch(path.name) or is_compiled_in(path):
        return True
    return (path / "pyvenv.cfg").exists()
