"""A project: the base config or one variant of it, resolved into the objects that steps use."""

from pathlib import Path

from opbuild.config.load import ConfigOrigin
from opbuild.config.schema import Config, OpTable
from opbuild.engine.api import BuildState, World
from opbuild.model import Failure, Profile
from opbuild.model.build_record import record_path
from opbuild.project.clone import Clone
from opbuild.project.generator import Generator
from opbuild.project.layout import Layout
from opbuild.project.library import (
    BuiltinLibrary,
    Library,
    LoadableLibrary,
    SourcesLibrary,
    TargetLibrary,
)
from opbuild.project.python import TargetPython
from opbuild.project.sources import Scope, SourceSet
from opbuild.tf import configure
from opbuild.tf.tree import SourceTree
from opbuild.tools import places
from opbuild.tools.bazel import flags
from opbuild.tools.machine import Budget, Machine
from opbuild.tools.python.venv import Venv


class Project:
    """A config with its paths resolved. The plan gives each step only the fields that it needs."""

    def __init__(self, config: Config, origin: ConfigOrigin, layout: Layout, world: World) -> None:
        self.config = config
        self.origin = origin
        self.layout = layout
        tree = None
        if config.tensorflow.source:
            tree = SourceTree(world.resolve(layout.path(config.tensorflow.source)), world)
        self.tree = tree
        self.clone = None
        if tree and config.tensorflow.git:
            self.clone = Clone(tree.root, config.tensorflow, layout, origin, world)
        modules = [table.module for table in config.ops.values() if table.module]
        dotted = [name for name in modules if "." in name]
        self.python = TargetPython(config.tensorflow, layout, world, dotted)
        self.machine = Machine.detect()
        self.budget = Budget.of(self.machine, config.build.ram, config.build.jobs)
        venvs = filter(None, (member.venv_dir for member in layout.all_layouts))
        hidden = [folder for folder in venvs if Venv(folder, world).is_ours]
        self.scope = Scope(config, origin, layout, world, hidden, tree.root if tree else None)
        self.generators = {
            name: Generator(name, table, self.scope) for name, table in config.generate.items()
        }
        self.libraries = {name: self._library(name, table) for name, table in config.ops.items()}

    @property
    def outputs(self) -> set[Path]:
        """The output files that the config declares, for all profiles."""
        paths = set(self.scope.generated)
        for profile in Profile:
            for library in self.libraries.values():
                paths.update(output.path for output in library.in_profile(profile).outputs)
                if isinstance(library, SourcesLibrary):
                    paths.add(self.layout.in_profile(profile).compile_commands)
        for bridge in filter(None, (library.xla_bridge for library in self.loadable_libraries)):
            paths.update([bridge, record_path(bridge)])
        return paths

    @property
    def workspaces(self) -> list[Path]:
        """The Bazel workspaces, with the TensorFlow tree first."""
        folders = [self.tree.root] if self.tree else []
        for library in self.libraries.values():
            if isinstance(library, TargetLibrary):
                folders.append(library.workspace)
        return list(dict.fromkeys(folders))

    @property
    def loadable_libraries(self) -> list[LoadableLibrary]:
        return [found for found in self.libraries.values() if isinstance(found, LoadableLibrary)]

    @property
    def source_sets(self) -> list[SourceSet]:
        """The sources of each `sources` op and of each helper."""
        compiled = [found for found in self.libraries.values() if isinstance(found, SourcesLibrary)]
        return [*(library.code for library in compiled), *self.scope.helpers.values()]

    def inputs(self) -> list[Path]:
        """Estimate, without building, which files a build may read."""
        found = []
        for generator in self.generators.values():
            found += [path for path in generator.inputs() if not self.scope.is_generated(path)]
        for library in self.libraries.values():
            found += library.inputs()
        return found

    def links(self) -> dict[str, list[str]]:
        """Map each library's name to the project's other libraries that it links against."""
        makers = {}
        for library in self.libraries.values():
            makers.update(dict.fromkeys((output.path for output in library.outputs), library.name))
        links = {}
        for name, library in self.libraries.items():
            others = {makers[path] for path in library.linked_files() if path in makers}
            links[name] = sorted(others - {name})
        return links

    def not_sources(self, state: BuildState) -> list[Path]:
        """Return the outputs and caches. They are not Bazel inputs, even if inside a workspace."""
        layout, bazel = self.layout, self.config.bazel
        paths = [layout.config_file, *self.outputs]
        paths += [state.store.folder, places.downloads_dir(layout.cache_dir)]
        paths += filter(None, [layout.optional_path(bazel.disk_cache)])
        for member in layout.all_layouts:
            paths += filter(None, [member.venv_dir])
            if member.variant:
                paths.append(member.in_profile(Profile.RELEASE).output_dir)
        for workspace in self.workspaces:
            paths += flags.folders_written([*bazel.startup_flags, *bazel.flags], workspace)
        # opbuild makes the outputs of configure and of generators, but they are Bazel's inputs.
        paths += [path for path in state.gate.made if not configure.is_output(path)]
        return [path for path in paths if path not in self.scope.generated]

    def invalid(self, key: str, message: str, fix: str = "") -> Failure:
        """Return a config error located at a dotted key, such as `tensorflow.venv`."""
        return Failure(self.origin.problem(key.split("."), message, fix))

    def _library(self, name: str, table: OpTable) -> Library:
        layout, origin = self.layout, self.origin
        package_dir = None
        if table.module and "." in table.module:
            package_dir = self.python.own_packages.folder_of(table.module)
        if table.sources:
            code = SourceSet("ops", name, table, self.scope)
            return SourcesLibrary(name, table, origin, layout, package_dir, code)
        if table.target:
            workspace = self.scope.tree or layout.root
            if table.workspace:
                workspace = self.scope.world.resolve(layout.path(table.workspace))
            return TargetLibrary(name, table, origin, layout, package_dir, table.target, workspace)
        return BuiltinLibrary(name, table, origin)
