"""The user's own part of a wheel: their Python and its metadata, before any op is added."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opbuild.config.schema import DistTable
from opbuild.engine.folders import Folder
from opbuild.engine.job import Job
from opbuild.engine.node import Node
from opbuild.model.errors import Failure
from opbuild.model.findings import Code
from opbuild.model.formatting import listing
from opbuild.project.packages import OwnPackages
from opbuild.steps.dist.backend import BackendStep
from opbuild.tools.cxx import sourcefile
from opbuild.tools.python.own_tools import PackagingTools
from opbuild.tools.python.unpacked_wheel import UnpackedWheel

_NOT_PACKED = r"\..*|__pycache__|.*\.(pyc|o|a)|.*~|BUILD(\.bazel)?|CMakeLists\.txt|Makefile"


class PythonPart(ABC):
    takes_extras = True
    """Whether its metadata may still be added to."""

    @property
    def needs(self) -> list[Node[Any]]:
        return []

    @abstractmethod
    def unpack(self, folder: Path, tools: PackagingTools, job: Job) -> UnpackedWheel:
        """Put it in an empty folder."""


@dataclass(frozen=True)
class GivenWheel(PythonPart):
    """A wheel that has been made already, and whose metadata pip has been shown."""

    takes_extras = False
    path: Path

    def unpack(self, folder: Path, tools: PackagingTools, job: Job) -> UnpackedWheel:
        return UnpackedWheel(tools.unpack(self.path, folder))


@dataclass(frozen=True)
class BackendsWheel(PythonPart):
    """What the project's own build backend makes."""

    step: BackendStep

    @property
    def needs(self) -> list[Node[Any]]:
        return [self.step]

    def unpack(self, folder: Path, tools: PackagingTools, job: Job) -> UnpackedWheel:
        with job.scratch() as scratch:
            path = self.step.backend(job).build_wheel(scratch)
            wheel = UnpackedWheel(tools.unpack(path, folder))
        if wheel.name.lower() == "unknown":
            message = "The project's build backend does not know the package's name."
            fix = "Add a [project] table to pyproject.toml, with a name and a version."
            raise Failure.of(Code.CONFIG_INVALID, message, fix)
        return wheel


@dataclass(frozen=True)
class PlainPackages(PythonPart):
    """The packages beside the config or in src/, for a project that has no build backend."""

    table: DistTable
    packages: OwnPackages
    modules: Sequence[str]
    """The libraries' modules."""

    def unpack(self, folder: Path, tools: PackagingTools, job: Job) -> UnpackedWheel:
        root, world = self.packages.root, job.world
        name = self.table.name or self.modules[0].partition(".")[0].strip("_")
        description = world.text(root / "README.md") or f"Import {listing(self.modules)}.\n"
        wheel = UnpackedWheel.create(folder, name, self.table.version, description)
        for licence in filter(world.is_file, world.glob("LICEN[CS]E*", root)):
            wheel.add(f"{wheel.info}/{licence.name}", licence)
        for package in self._packages():
            contents = Folder(str(package), _NOT_PACKED, skip_marker="pyvenv.cfg")
            for file in world.folder(contents).digests:
                if not sourcefile.is_cxx(file) or file.endswith(".inc"):
                    wheel.add(f"{package.name}/{file}", package / file)
        return wheel

    def _packages(self) -> list[Path]:
        """Return the packages for users, and any other that holds a library's module."""
        found = self.packages.for_users()
        for module in self.modules:
            if "." in module and (folder := self.packages.folder_of(module)):
                found.append(folder / module.partition(".")[0])
        return list(dict.fromkeys(found))
