"""Creates the steps and checks for a config. A workflow chooses its goals from them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from opbuild.engine.api import BuildState, Node
from opbuild.model import Profile
from opbuild.project.cxx_files import CxxFiles
from opbuild.project.downloads import Downloads
from opbuild.project.library import Library, LoadableLibrary, SourcesLibrary, TargetLibrary
from opbuild.project.opening import Project
from opbuild.project.pins import Pins
from opbuild.project.workspace_files import TreeFiles, WorkspaceFiles
from opbuild.steps import lock_check, preflight
from opbuild.steps.adoption.step import AdoptStep
from opbuild.steps.dist.preflight import VariantBuild
from opbuild.steps.ops.clean import CleanStep
from opbuild.steps.ops.repositories import FetchRepositoriesStep
from opbuild.steps.ops.sources import SourcesStep
from opbuild.steps.ops.sources_plan import SourcesPlan
from opbuild.steps.ops.target import TargetStep
from opbuild.steps.ops.toolset import ToolsetSteps
from opbuild.steps.ops.xla_bridge import XlaBridgeStep
from opbuild.steps.proof.gpu_code import GpuCodeStep
from opbuild.steps.proof.proof_plan import ProofPlan
from opbuild.steps.tensorflow.configure import ConfigureStep
from opbuild.steps.tensorflow.environment import EnvironmentStep
from opbuild.steps.tensorflow.import_failure import ImportFailure
from opbuild.steps.tensorflow.inspection import TensorFlowStep
from opbuild.steps.tensorflow.install import InstallPackageStep, InstallStep, InstallWheelStep
from opbuild.steps.tensorflow.install_target import InstallTarget
from opbuild.steps.tensorflow.packages import FetchInstalledStep, FetchPackagesStep
from opbuild.steps.tensorflow.prerequisites import CudnnStep, PythonHeadersCheck
from opbuild.steps.tensorflow.wheel import LastWheel, Wheel, WheelCurrentCheck, WheelStep
from opbuild.steps.toolchain.bazel_compiler import BazelCompilerStep
from opbuild.steps.toolchain.bazel_setup import BazelSetup
from opbuild.steps.toolchain.compiler import OpCompilerStep
from opbuild.steps.toolchain.op_tools import LocalGpusStep, NvccStep, PkgConfigStep
from opbuild.steps.toolchain.source import SourceStep
from opbuild.steps.toolchain.tool import Tool
from opbuild.steps.toolchain.workspace import Workspace
from opbuild.steps.workspace_checks import InstalledCheck, TreeFlagsStep, WorkspaceCheck
from opbuild.tools.gpu import gpu_description

Goals = list[Node[Any]]


@dataclass(frozen=True)
class Policy:
    """The ways in which one opbuild command changes the plan."""

    builds_wheel: bool = True
    """If False, the last TensorFlow wheel is reused and no new wheel is built."""
    is_edit_loop: bool = False
    """Whether CUDA sources may be compiled for fewer GPU architectures than the config has."""
    enforces_pins: bool = True
    """If False, installed packages are kept even if their versions differ from the lock."""
    is_offline: bool = False
    installs_fetched: bool = False
    """Whether TensorFlow is installed offline, from the wheels that this run has downloaded."""
    expects_ops: bool = False
    """Whether ops are about to be added to a config that has no ops yet."""


class Plan:
    """Creates each step and gives it the fields of `Project` that it uses. Runs no step."""

    def __init__(self, project: Project, state: BuildState, policy: Policy) -> None:
        config, layout = project.config, project.layout
        self._project = project
        self._world = state.world
        self._libraries = list(project.libraries.values())
        self._bridged = [library for library in project.loadable_libraries if library.xla_bridge]
        self.files = WorkspaceFiles(state.world, project.not_sources(state))
        self.tree_files = None
        if project.tree:
            self.tree_files = TreeFiles(project.tree, self.files, self._libraries)
        self.pins = Pins(
            layout,
            config.tensorflow,
            project.python,
            project.tree,
            project.clone,
            state.world,
            policy.enforces_pins,
        )
        self._downloads = Downloads(
            layout, config.tensorflow.package, project.python, project.tree, policy.is_offline
        )
        self.source = None
        if project.clone:
            self.source = SourceStep(project.clone, self.pins, is_offline=policy.is_offline)
        self._plan_tools(policy)
        self._plan_tensorflow(policy)
        self._plan_libraries(state, policy)
        self.lockable = lock_check.Lockable(
            self.pins, config.cuda, self.tools, self.install, self.tensorflow
        )

    @property
    def tools(self) -> list[Tool[Any]]:
        """The steps that identify the tools used to build TensorFlow and the op libraries."""
        needs: Goals = []
        if self.wheel:
            needs += self.wheel.workspace.tools
        for build in filter(None, [*self.builds.values(), self.xla_bridge]):
            needs += build.needs
        return [step for step in dict.fromkeys(needs) if isinstance(step, Tool)]

    def preflight(self) -> Goals:
        """Return the quick checks, and the steps that identify the build tools."""
        project = self._project
        goals: Goals = [
            *self.library_checks(self._libraries),
            preflight.PythonCheck(project.python, project.tree, project.origin, self.source),
            preflight.MachineCheck(
                project.machine,
                project.budget,
                installs=project.python.is_managed,
                has_tree=bool(project.tree),
            ),
        ]
        if self.tree_files:
            cuda = project.config.cuda
            goals.append(preflight.TreeCheck(self.tree_files, cuda, project.origin, self.source))
        if project.tree and self._bridged:
            goals.append(
                preflight.TreeHasXlaCheck(project.tree, self._bridged[0].name, self.source)
            )
        if self.wheel and self.configure and project.config.cuda.enabled:
            goals.append(CudnnStep(self.wheel.workspace, self.configure))
        for workspace in self.workspaces.values():
            goals.append(WorkspaceCheck(workspace, project.config, project.tree))
        goals += self._tree_flags.values()
        if project.tree and self.nvcc and self.nvcc in self.tools:
            goals.append(preflight.ToolkitCheck(self.nvcc, project.tree, project.config.cuda))
        return [*goals, *self.tools]

    def compile_checks(self) -> Goals:
        """Return the checks that are needed only if TensorFlow's wheel must be compiled."""
        project = self._project
        if not project.tree:
            return []
        return [PythonHeadersCheck(project.python, project.tree, self.source)]

    def library_checks(self, libraries: Sequence[Library]) -> Goals:
        """Return the preflight checks that are fast enough to run after every edit."""
        generators = self._project.generators.values()
        return [preflight.LibrariesCheck([*generators, *libraries], self.source)]

    def lock_checks(self, *, locked: bool) -> Goals:
        if not locked:
            return [lock_check.LockFollowedCheck(self.pins, self.source)]
        return [
            lock_check.LockedCheck(self.lockable),
            lock_check.InstalledLockedCheck(self.lockable),
        ]

    def clean(self, wanted: Collection[Path] | None) -> Goals:
        """Return the step that removes every output except the `wanted` paths."""
        project, workspaces = self._project, list(self.workspaces.values())
        names = [*project.libraries, *(code.label for code in project.source_sets)]
        return [CleanStep(project.layout, names, wanted, workspaces)]

    def wheel_is_current(self, libraries: Sequence[Library]) -> Goals:
        """Return the check that the last TensorFlow wheel is recent enough for these libraries."""
        if not self.wheel:
            return []
        is_required = any(library.needs_current_wheel for library in libraries)
        return [WheelCurrentCheck(self.wheel, is_required=is_required)]

    def proofs(self, libraries: Sequence[Library], *, with_tests: bool) -> Goals:
        """Return the steps that build these libraries and verify that they work."""
        goals: Goals = [self.tensorflow, *self.sources.generators]
        goals += self.proof.goals(libraries, with_tests=with_tests)
        goals += self._gpu_code(libraries)
        used = {library.workspace for library in libraries if isinstance(library, TargetLibrary)}
        for folder, workspace in self.workspaces.items():
            if folder in used and not workspace.is_tree:
                goals.append(self._installed_check(workspace))
            if folder in used and folder in self._tree_flags:
                goals.append(self._tree_flags[folder])
        if any(isinstance(library, SourcesLibrary) for library in libraries):
            goals.append(self.sources.compile_commands())
        return [*goals, self.proof.clashes(libraries)]

    def variant_build(self) -> VariantBuild:
        """Return this variant's libraries and settings, for packaging into the wheel of ops."""
        project = self._project
        libraries = {}
        for library in project.loadable_libraries:
            libraries[library] = self.proof.verify[library.name]
        return VariantBuild(
            project.origin.variant,
            libraries,
            self._linked,
            self.builds,
            self.sources.generators,
            self.xla_bridge,
            self.tensorflow,
            project.layout,
            project.python,
            self._downloads,
            project.config.build.cpu,
        )

    def adoption(self, files: CxxFiles, name: str | None) -> AdoptStep:
        """Return the step that discovers the op libraries in a project with no config yet."""
        sources = self.sources
        return AdoptStep(files, name, self._project.scope, sources.tool_steps, sources.shims)

    def fetches(self, *, has_tensorflow: bool, refreshes: bool) -> Goals:
        """Return the steps that download everything needed for an offline build.

        `has_tensorflow` is True if TensorFlow is available without being compiled first.
        """
        goals: Goals = []
        if self.install:
            packages = FetchPackagesStep(
                self._downloads, self.pins, self.environment, self.wheel, refreshes=refreshes
            )
            goals.append(packages)
        if self._downloads.package:
            goals.append(FetchInstalledStep(self._downloads, self.tensorflow))
        tensorflow = self.tensorflow if has_tensorflow else None
        for workspace in self.workspaces.values():
            labels = self._labels_in(workspace)
            needed = None if workspace.is_tree else tensorflow
            goals.append(FetchRepositoriesStep(workspace, labels, self.configure, needed))
            if needed:
                goals.append(self._installed_check(workspace))
        return goals

    def _gpu_code(self, libraries: Sequence[Library]) -> Goals:
        """Return the steps that compare each library's GPU code with this machine's GPUs."""
        if not (self.nvcc and self._gpus):
            return []
        loadable = [library for library in libraries if isinstance(library, LoadableLibrary)]
        return [
            GpuCodeStep(library, self.builds[library.name], self.nvcc, self._gpus)
            for library in loadable
        ]

    def _labels_in(self, workspace: Workspace) -> list[str]:
        targets = [found for found in self._libraries if isinstance(found, TargetLibrary)]
        return [library.label for library in targets if library.workspace == workspace.folder]

    def _installed_check(self, workspace: Workspace) -> InstalledCheck:
        return InstalledCheck(workspace, self.tensorflow, self._project.config.bazel.flags)

    def _plan_tools(self, policy: Policy) -> None:
        project, config, layout = self._project, self._project.config, self._project.layout
        self._compiler = OpCompilerStep(config.build.compiler, config.build.cpu)
        self.nvcc = None
        if config.cuda.enabled:
            self.nvcc = NvccStep(layout.optional_path(config.cuda.path))
        self._gpus = LocalGpusStep() if self.nvcc and gpu_description(self._world) else None
        self.workspaces: dict[Path, Workspace] = {}
        self._tree_flags: dict[Path, TreeFlagsStep] = {}
        for folder in project.workspaces:
            is_first = not self.workspaces
            compiler = BazelCompilerStep(
                folder, config, project.origin, self.pins, self.source, is_first=is_first
            )
            setup = BazelSetup(
                folder,
                config,
                layout,
                project.python,
                project.budget,
                compiler,
                self.files,
                project.tree,
                policy.is_offline,
            )
            workspace = self.workspaces[folder] = Workspace(setup, self.source)
            if workspace.is_tree or not workspace.tree.defect():
                self._tree_flags[folder] = TreeFlagsStep(workspace, config, project.python)

    def _plan_tensorflow(self, policy: Policy) -> None:
        project, config = self._project, self._project.config
        layout = project.layout.in_profile(Profile.RELEASE)  # All profiles share one TensorFlow.
        target = InstallTarget(layout, project.python, self.pins, self._downloads)
        self.environment = EnvironmentStep(target, self.source)
        import_failure = ImportFailure(target)
        if policy.installs_fetched:
            target = replace(target, downloads=replace(self._downloads, is_offline=True))
        self.configure: ConfigureStep | None = None
        self.wheel: WheelStep | None = None
        self.install: InstallStep | None = None
        wheel: Node[Wheel] | None = None
        if self.tree_files:
            workspace = self.workspaces[self.tree_files.tree.root]
            self.configure = ConfigureStep(config, target, self.environment, workspace)
            labels = self._labels_in(workspace)
            self.wheel = WheelStep(
                config, target, self.configure, workspace, self.tree_files, labels
            )
            wheel = self.wheel if policy.builds_wheel else LastWheel(self.wheel)
            self.install = InstallWheelStep(target, self.environment, wheel, config.cuda)
        elif config.tensorflow.package:
            self.install = InstallPackageStep(target, self.environment, project.origin)
        abi = config.build.cxx11_abi
        verifies_ops = bool(self._libraries or policy.expects_ops)
        self.tensorflow = TensorFlowStep(
            project.python, self.install, wheel, abi, import_failure, verifies_ops=verifies_ops
        )

    def _plan_libraries(self, state: BuildState, policy: Policy) -> None:
        """Create the steps that build and verify each library."""
        project, config = self._project, self._project.config
        packages = {}
        for code in project.source_sets:
            packages.update({name: PkgConfigStep(name) for name in code.table.pkg_config})
        tool_steps = ToolsetSteps(
            config,
            project.layout,
            self.tensorflow,
            self._compiler,
            self.nvcc,
            packages,
            policy.is_edit_loop,
            self._gpus if policy.is_edit_loop else None,
        )
        generators = list(project.generators.values())
        self.sources = SourcesPlan(
            project.source_sets, generators, project.python, tool_steps, state
        )
        self.xla_bridge = None
        if self._bridged and (path := self._bridged[0].xla_bridge):
            check = preflight.InstalledHasXlaCheck(self.tensorflow, self._bridged[0].name)
            self.xla_bridge = XlaBridgeStep(path, tool_steps, check)
        self.proof = ProofPlan(
            config,
            project.layout,
            project.python,
            self.tensorflow,
            self._compiler,
            {folder: each.compiler for folder, each in self.workspaces.items()},
        )
        links = project.links()
        builds: dict[str, SourcesStep | TargetStep] = {}
        self._linked: dict[str, list[LoadableLibrary]] = {}
        for name in TopologicalSorter(links).static_order():
            library = project.libraries[name]
            if isinstance(library, SourcesLibrary):
                builds[name] = self.sources.build(library, [builds[other] for other in links[name]])
            elif isinstance(library, TargetLibrary):
                workspace = self.workspaces[library.workspace]
                builds[name] = TargetStep(library, workspace, self.tree_files, self.tensorflow)
            self._linked[name] = self._in_load_order(links[name])
            bridge = self.xla_bridge if library in self._bridged else None
            steps = [step for step in (builds.get(name), bridge) if step]
            self.proof.add(library, steps, self._linked[name])
        self.builds = {name: builds[name] for name in project.libraries if name in builds}

    def _in_load_order(self, names: Sequence[str]) -> list[LoadableLibrary]:
        """Return these libraries and all that they link. Each comes after those that it links."""
        found = []
        for name in names:
            found += [*self._linked[name], self._project.libraries[name]]
        return [each for each in dict.fromkeys(found) if isinstance(each, LoadableLibrary)]
