"""An [ops.NAME] table as one of three types, each of which knows its outputs and its inputs."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.config.load import ConfigOrigin
from opbuild.config.schema import OpTable
from opbuild.config.values import is_free_module_name
from opbuild.engine.api import Output
from opbuild.engine.records import file_name
from opbuild.model import Failure, Finding, Profile
from opbuild.project import outputs
from opbuild.project.layout import Layout
from opbuild.project.sources import SourceSet
from opbuild.tf import naming
from opbuild.tf.ownership import TreeOp
from opbuild.tools.bazel.buildfile import Label


def default_module_name(library: str) -> str:
    """Return the name by which a library is imported: its own, in snake case."""
    name = re.sub(r"\W", "_", naming.function_name(library))
    if is_free_module_name(name):
        return name
    return f"{name}_op"


@dataclass(frozen=True, eq=False)
class Library:
    """What the three types have in common."""

    name: str
    table: OpTable
    origin: ConfigOrigin

    @property
    def outputs(self) -> list[Output]:
        """The files that it puts in the project."""
        return []

    @property
    def needs_current_wheel(self) -> bool:
        """Whether it is compiled into the tree or against it, and not against the install."""
        return not (self.table.sources or self.table.workspace)

    def in_profile(self, profile: Profile) -> "Library":
        """Return this library with the outputs of another profile."""
        return self

    def inputs(self) -> list[Path]:
        """Return the files that it may read, as far as can be told without building it.

        Those in a Bazel workspace are left out. After a build, its record has the exact list.
        """
        return []

    def linked_files(self) -> list[Path]:
        """Return the files that its `libs` may stand for."""
        return []

    def in_tree(self, tree: Path) -> TreeOp:
        """Return the part of it that lies in a TensorFlow tree."""
        return TreeOp(self.name)

    def validate(self) -> None:
        """Raise if the table names something that is not there."""

    def warnings(self) -> list[Finding]:
        """Return what in the table has no effect, or another than was meant."""
        return []

    def invalid(self, key: str, message: str, fix: str = "") -> Failure:
        """Return an error that points at one of the table's keys."""
        place = ["ops", self.name]
        if getattr(self.table, key):
            place.append(key)
        return Failure(self.origin.problem(place, f"[ops.{self.name}]: {message}", fix))


class BuiltinLibrary(Library):
    """Ops that are compiled into TensorFlow itself."""


@dataclass(frozen=True, eq=False)
class LoadableLibrary(Library):
    """A shared library, with the Python module through which it is imported."""

    layout: Layout
    package_dir: Path | None
    """For a dotted `module`: the folder that holds its package, if there is one."""

    def in_profile(self, profile: Profile) -> "LoadableLibrary":
        return replace(self, layout=self.layout.in_profile(profile))

    @property
    def path(self) -> Path:
        return self.layout.library_path(self.name, self.table.output)

    @property
    def plain_path(self) -> Path:
        """Where it lies with neither a variant nor a profile. The config's paths assume that."""
        return self.layout.configured_library_path(self.name, self.table.output)

    @property
    def objects_dir(self) -> Path:
        return self.layout.objects_dir / file_name(self.name)

    @property
    def module_name(self) -> str:
        return self.table.module or default_module_name(self.name)

    @property
    def gradient(self) -> Path | None:
        return self.layout.optional_path(self.table.gradient)

    @property
    def binary(self) -> Output:
        return outputs.artifact(self.path, f"Move it, or set `output` in [ops.{self.name}].")

    @property
    def record(self) -> Output:
        return outputs.build_record(self.path)

    @property
    def module(self) -> Output:
        """The module that loads this build. A dotted one is reached only through `selector`."""
        return outputs.module(self.layout.module_dir / f"{self.module_name}.py", self.name)

    @property
    def selector(self) -> Output | None:
        """For a dotted `module`: the file in the user's package, which picks a build's module."""
        if not self.package_dir:
            return None
        path = self.package_dir / f"{self.module_name.replace('.', '/')}.py"
        return outputs.module(path, self.name)

    @property
    def stub(self) -> Output:
        """The type stub. Of the variants, whose stubs may differ, one puts it in the package."""
        described = self.module
        if self.selector and (not self.layout.variant or self.layout.is_first_variant):
            described = self.selector
        return outputs.module(described.path.with_suffix(".pyi"), self.name)

    @property
    def python_files(self) -> list[Output]:
        return [*filter(None, [self.module, self.selector, self.stub])]

    @property
    def outputs(self) -> list[Output]:
        return [self.binary, self.record, *self.python_files]


@dataclass(frozen=True, eq=False)
class TargetLibrary(LoadableLibrary):
    """A library that Bazel builds."""

    label: str
    workspace: Path
    """The user's own workspace, or else the TensorFlow tree."""

    @property
    def has_own_workspace(self) -> bool:
        return bool(self.table.workspace)

    def in_tree(self, tree: Path) -> TreeOp:
        if self.has_own_workspace:
            return TreeOp(self.name)
        return TreeOp(self.name, target=Label.parse(self.label))


@dataclass(frozen=True, eq=False)
class SourcesLibrary(LoadableLibrary):
    """A library that opbuild compiles against the installed TensorFlow."""

    code: SourceSet

    def validate(self) -> None:
        for code in (self.code, *self.code.helpers):
            code.validate(before_generating=True)

    def warnings(self) -> list[Finding]:
        found: list[Finding] = []
        for code in (self.code, *self.code.helpers):
            found += code.warnings()
        return found

    def inputs(self) -> list[Path]:
        return self.code.inputs()

    def linked_files(self) -> list[Path]:
        scope = self.code.scope
        return [scope.moved.get(path, path) for path in self.code.linked_files()]

    def in_tree(self, tree: Path) -> TreeOp:
        return self.code.in_tree(tree)
