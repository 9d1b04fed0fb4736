"""The three types of [ops.NAME] table (`sources`, `target`, `builtin`), with inputs and outputs."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.config.load import ConfigOrigin
from opbuild.config.schema import OpTable
from opbuild.config.values import is_usable_module_name
from opbuild.engine.api import Output
from opbuild.engine.records import file_name
from opbuild.model import Failure, Finding, Profile
from opbuild.project import outputs
from opbuild.project.layout import Layout
from opbuild.project.sources import SourceSet
from opbuild.tf import naming
from opbuild.tf.ownership import TreeOp
from opbuild.tools.bazel.buildfile import Label

XLA_BRIDGE = "_xla_bridge.so"
"""The bridge's file name. No library's name begins with an underscore."""


def default_module_name(library: str) -> str:
    """Return a library's default import name: the library's name in snake case."""
    name = re.sub(r"\W", "_", naming.function_name(library))
    if is_usable_module_name(name):
        return name
    return f"{name}_op"


@dataclass(frozen=True, eq=False)
class Library:
    """The base class of the three types of [ops.NAME] table."""

    name: str
    table: OpTable
    origin: ConfigOrigin

    @property
    def outputs(self) -> list[Output]:
        """The files that building this library writes in the project."""
        return []

    @property
    def needs_current_wheel(self) -> bool:
        """Whether it is built in the TensorFlow tree, so TensorFlow's wheel must be up to date."""
        return not (self.table.sources or self.table.workspace)

    def in_profile(self, profile: Profile) -> "Library":
        """Return this library with the output paths of another profile."""
        return self

    def inputs(self) -> list[Path]:
        """Return the files that building the library may read, except in a Bazel workspace.

        This is an estimate. After a build, the build record has the exact list.
        """
        return []

    def linked_files(self) -> list[Path]:
        """Return every path that an entry of the library's `libs` could refer to."""
        return []

    def in_tree(self, tree: Path) -> TreeOp:
        """Return the library's sources or Bazel target that are inside a TensorFlow tree."""
        return TreeOp(self.name)

    def validate(self) -> None:
        """Raise if the library's table names a file that does not exist."""

    def warnings(self) -> list[Finding]:
        """Return warnings about settings that have no effect, or an unintended effect."""
        return []

    def invalid(self, key: str, message: str, fix: str = "") -> Failure:
        """Return a config error located at `key` in this table, or at the table if it is unset."""
        place = ["ops", self.name]
        if getattr(self.table, key):
            place.append(key)
        return Failure(self.origin.problem(place, f"[ops.{self.name}]: {message}", fix))


class BuiltinLibrary(Library):
    """Ops that are compiled into TensorFlow itself."""


@dataclass(frozen=True, eq=False)
class LoadableLibrary(Library):
    """A shared library of ops, and the generated Python module that loads it."""

    layout: Layout
    package_dir: Path | None
    """If `module` is a dotted name: the folder that contains its top-level package, if found."""

    def in_profile(self, profile: Profile) -> "LoadableLibrary":
        return replace(self, layout=self.layout.in_profile(profile))

    @property
    def path(self) -> Path:
        return self.layout.library_path(self.name, self.table.output)

    @property
    def configured_path(self) -> Path:
        """The library's path in the base config's release build, as the config refers to it."""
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
    def xla_bridge(self) -> Path | None:
        """With `xla = true`: the bridge. A variant's libraries and profiles all share one."""
        if not self.table.xla:
            return None
        return self.layout.in_profile(Profile.RELEASE).output_dir / XLA_BRIDGE

    @property
    def binary(self) -> Output:
        return outputs.artifact(self.path, f"Move the file, or set `output` in [ops.{self.name}].")

    @property
    def record(self) -> Output:
        return outputs.build_record(self.path)

    @property
    def module(self) -> Output:
        """The module that loads this build. A dotted module is imported only via `selector`."""
        return outputs.module(self.layout.module_dir / f"{self.module_name}.py", self.name)

    @property
    def selector(self) -> Output | None:
        """For a dotted `module`: the file in the user's package that selects the build to load."""
        if not self.package_dir:
            return None
        path = self.package_dir / f"{self.module_name.replace('.', '/')}.py"
        return outputs.module(path, self.name)

    @property
    def stub(self) -> Output:
        """The .pyi stub. Variants' stubs may differ, so only the first goes into the package."""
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
    """The Bazel workspace to build in: the table's `workspace`, or else the TensorFlow tree."""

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
        return [scope.library_paths.get(path, path) for path in self.code.linked_files()]

    def in_tree(self, tree: Path) -> TreeOp:
        return self.code.in_tree(tree)
