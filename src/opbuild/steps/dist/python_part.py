"""The user's Python code and metadata for the wheel of ops, filtered by the shipping rule."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from opbuild.config.schema import DistTable
from opbuild.engine.api import Job, Node
from opbuild.model import Code, Failure, Finding, listing
from opbuild.project.packaging import OwnPackages, name_in_wheel
from opbuild.project.shipping_rule import Reason, ShippingRule
from opbuild.steps.dist.backend import BackendStep
from opbuild.steps.dist.contents import name_outside_packages
from opbuild.steps.dist.origins import Origins, find_origins, refusals
from opbuild.tools.cxx import sourcefile
from opbuild.tools.python import uses
from opbuild.tools.python.own_tools import PackagingTools
from opbuild.tools.python.unpacked_wheel import UnpackedWheel

_NOT_PACKED = re.compile(r"\..*|.*\.(pyc|o|a)|.*~|BUILD(\.bazel)?|CMakeLists\.txt|Makefile")
_LICENCE = re.compile(r"[^/]+\.dist-info/(.*/)?LICEN[CS]E[^/]*")
_LINKER_INPUT = re.compile(r".*\.(a|o|so(\.\d+)*)")


@dataclass(frozen=True)
class Selection:
    """The wheel of ops, and the project files that `ShippingRule` allowed in it or left out."""

    wheel: UnpackedWheel
    rule: ShippingRule
    packed: set[Path]
    """The real paths of the project files that are in the wheel."""
    left_out: dict[str, tuple[Path, Reason]]
    """Each omitted file and the reason, by the path that it would have had in the wheel."""

    @classmethod
    def add(
        cls, wheel: UnpackedWheel, files: Mapping[str, Path], rule: ShippingRule
    ) -> "Selection":
        """Add the files that may be shipped to a wheel. `files` is keyed by path in the wheel."""
        selection = cls._of(wheel, files, {name: [path] for name, path in files.items()}, rule)
        for name, path in files.items():
            if name not in selection.left_out:
                wheel.add(name, path)
        return selection

    @classmethod
    def prune(cls, wheel: UnpackedWheel, origins: Origins, rule: ShippingRule) -> "Selection":
        """Remove the files that must not be shipped from a wheel."""
        selection = cls._of(wheel, wheel.members(), origins, rule)
        for name in selection.left_out:
            wheel.remove(name)
        return selection

    @classmethod
    def _of(
        cls, wheel: UnpackedWheel, members: Iterable[str], origins: Origins, rule: ShippingRule
    ) -> "Selection":
        left_out = refusals(wheel.folder, members, origins, rule)
        packed = {path.resolve() for name in origins.keys() - left_out for path in origins[name]}
        return cls(wheel, rule, packed, left_out)

    def add_included_and_generated(self) -> None:
        """Add `dist.include` and the generated files in packages. A backend may skip both."""
        world = self.rule.world
        included = self.rule.included()
        wanted = [*included, *filter(world.is_file, sorted(self.rule.scope.generated))]
        refused = self.rule.left_out(wanted)
        for path in wanted:
            if path.resolve() in self.packed or _is_cxx_source(path):
                continue
            name = self._name_in_a_package(path, is_included=path in included)
            if not name and path in included and not _LINKER_INPUT.fullmatch(path.name):
                name = name_outside_packages(path, self.wheel, world)
            if name and path in refused:
                self.left_out[str(name)] = (path, refused[path])
            elif name:
                self.wheel.add(name, path)

    def require_what_is_used(self) -> None:
        """Raise if the Python code in the wheel clearly needs a file that was omitted."""
        if not self.left_out:
            return
        importers, readers = self._importers_and_readers()
        findings = []
        for name, (path, reason) in self.left_out.items():
            use = None
            if importer := importers.get(uses.module_name(PurePath(name)) or ""):
                use = f"{importer} imports this file."
            elif reader := readers.get(path.name):
                use = f"{reader} reads this file."
            elif _LICENCE.fullmatch(name):
                use = "This file is the package's licence."
            elif reason is Reason.OUTSIDE and re.fullmatch(r"\w+/__init__\.py", name):
                path, use = path.parent, "This folder is a package in the wheel of ops."
            if use:
                findings.append(self.rule.refusal(path, reason, use))
        if findings:
            raise Failure(*findings)

    def refusals(self, use: str) -> dict[str, Finding]:
        """Return the error to report for each omitted file, if it turns out to be needed."""
        return {name: self.rule.refusal(*why, use) for name, why in self.left_out.items()}

    def _importers_and_readers(self) -> tuple[dict[str, str], dict[str, str]]:
        """Map each module to a file that imports it, and each data file to one that opens it."""
        importers, readers = {}, {}
        for member in self.wheel.members():
            if member.endswith(".py") and not uses.is_test(PurePath(member)):
                used = uses.Uses.of((self.wheel.folder / member).read_bytes(), PurePath(member))
                importers.update(dict.fromkeys(used.modules, member))
                readers.update(dict.fromkeys(used.file_names, member))
        return importers, readers

    def _name_in_a_package(self, path: Path, *, is_included: bool) -> Path | None:
        """Return a file's path inside one of the wheel's packages, or None if it is in none."""
        name = name_in_wheel(path, self.wheel.packages, self.rule.world)
        if not name:
            return None
        top = path.parents[len(name.parts) - 1] / name.parts[0]
        is_importable = top.suffix == ".py" or (top / "__init__.py").is_file()
        # A file in `dist.include` may also add a new top-level package or module.
        if (self.wheel.folder / top.name).is_dir() or (is_included and is_importable):
            return name
        return None


def _is_cxx_source(path: Path) -> bool:
    """Return whether a file is C, C++ or CUDA code, which a wheel's users do not need."""
    return sourcefile.is_cxx(path.name) and path.suffix != ".inc"


class PythonPart(ABC):
    takes_extras = True
    """Whether opbuild may still add extras to the wheel's metadata."""

    @property
    def needs(self) -> list[Node[Any]]:
        return []

    @abstractmethod
    def unpack(self, folder: Path, rule: ShippingRule, job: Job) -> Selection:
        """Unpack the files that may be shipped into `folder`, which must be empty."""


@dataclass(frozen=True)
class PrebuiltWheel(PythonPart):
    """A wheel that is already built. pip has seen its metadata, so that must not change."""

    takes_extras = False
    path: Path
    started_ns: int
    """When the build backend started to build the wheel."""

    def unpack(self, folder: Path, rule: ShippingRule, job: Job) -> Selection:
        tools = PackagingTools(job.world, job.run)
        wheel = UnpackedWheel(tools.unpack(self.path, folder))
        rule.require_public(wheel.requirements)
        origins = find_origins(wheel.folder, wheel.members(), rule.layout, self.started_ns)
        return Selection.prune(wheel, origins, rule)


@dataclass(frozen=True)
class BackendWheel(PythonPart):
    """The wheel that the project's own build backend builds."""

    step: BackendStep

    @property
    def needs(self) -> list[Node[Any]]:
        return [self.step]

    def unpack(self, folder: Path, rule: ShippingRule, job: Job) -> Selection:
        with job.scratch() as scratch:
            started_ns = job.state.filesystem_time_ns()
            made = PrebuiltWheel(self.step.backend(job).build_wheel(scratch), started_ns)
            selection = made.unpack(folder, rule, job)
        if selection.wheel.name.lower() == "unknown":
            message = "The project's build backend does not know the package's name."
            fix = "Add a [project] table to pyproject.toml, with a name and a version."
            raise Failure.of(Code.CONFIG_INVALID, message, fix)
        return selection


@dataclass(frozen=True)
class PlainPackages(PythonPart):
    """The packages next to the config or in src/, for a project without a build backend."""

    table: DistTable
    packages: OwnPackages
    modules: Sequence[str]
    """The names of the libraries' Python modules."""

    def unpack(self, folder: Path, rule: ShippingRule, job: Job) -> Selection:
        return self.fill(folder, rule)

    def fill(self, folder: Path, rule: ShippingRule) -> Selection:
        root, world = self.packages.root, self.packages.world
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
        """Return the project's public packages, and any other that contains a library's module."""
        found = self.packages.for_users()
        for module in self.modules:
            if "." in module and (folder := self.packages.folder_of(module)):
                found.append(folder / module.partition(".")[0])
        return list(dict.fromkeys(found))


def _is_not_packed(path: Path) -> bool:
    if _NOT_PACKED.fullmatch(path.name) or _is_cxx_source(path):
        return True
    return (path / "pyvenv.cfg").exists()
