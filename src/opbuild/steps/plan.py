"""The graph of steps that a config stands for."""

from pathlib import Path
from typing import Any

from opbuild.project.library import SourcesLibrary, TargetLibrary
from opbuild.project.pins import Pins
from opbuild.steps.library import Library
from opbuild.steps.ops.clean import CleanStep
from opbuild.steps.ops.compile_commands import CompileCommandsStep
from opbuild.steps.ops.sources import SourcesStep
from opbuild.steps.ops.target import TargetStep
from opbuild.steps.ops.toolset import ToolsetSteps
from opbuild.steps.project import Project
from opbuild.steps.proof.test import TestStep
from opbuild.steps.proof.verify import VerifyBuiltinStep, VerifyLibraryStep, VerifyStep
from opbuild.steps.tensorflow.configure import ConfigureStep
from opbuild.steps.tensorflow.environment import EnvironmentStep
from opbuild.steps.tensorflow.inspection import TensorFlowStep
from opbuild.steps.tensorflow.install import InstallPackageStep, InstallStep, InstallWheelStep
from opbuild.steps.tensorflow.wheel import WheelStep
from opbuild.steps.toolchain.compiler import BazelCompilerStep, OpCompilerStep
from opbuild.steps.toolchain.nvcc import NvccStep
from opbuild.steps.toolchain.tool import Tool
from opbuild.steps.toolchain.workspace import BazelSetup, Workspace


class Plan:
    """Making a plan looks at nothing and runs nothing."""

    def __init__(self, project: Project, enforces_pins: bool = True) -> None:
        self._project = project
        self._compiler = OpCompilerStep(project.config.build.compiler)
        path = project.config.cuda.path
        self.nvcc = (
            NvccStep(project.path(path) if path else None) if project.config.cuda.enabled else None
        )
        self._bazel_cc = BazelCompilerStep(project.config.bazel.cc, project.tree)
        self.workspaces: dict[Path, Workspace] = {}
        self.tree = self._workspace(project.tree.root) if project.tree else None
        layout, python, table = project.new.layout, project.new.python, project.config.tensorflow
        self.pins = Pins(layout, table, python, project.tree, project.world, enforces_pins)
        self.environment = self.configure = self.wheel = None
        self.install: InstallStep | None = None
        if project.installs_tensorflow:
            self.environment = EnvironmentStep(
                layout, python, self.pins, project.tree, table.requirements
            )
            if self.tree and project.tree_files:
                self.configure = ConfigureStep(self.environment, self.tree)
                self.wheel = WheelStep(self.configure, self.tree, project.tree_files)
                self.install = InstallWheelStep(
                    layout, python, self.pins, self.environment, self.wheel
                )
            else:
                self.install = InstallPackageStep(
                    layout, python, self.pins, self.environment, table.package or "", project.origin
                )
        abi = project.config.build.cxx11_abi
        self.tensorflow = TensorFlowStep(
            python, self.install, self.wheel, abi, proves_import=not project.libraries
        )
        self._toolset = ToolsetSteps(
            project.config, layout, self.tensorflow, self._compiler, self.nvcc
        )
        self.verify = {name: self._verify(each) for name, each in project.libraries.items()}
        self.tests = {
            name: TestStep(project, library, self.verify[name])
            for name, library in project.libraries.items()
            if library.table.test
        }
        compiled = [
            each for each in project.new.libraries.values() if isinstance(each, SourcesLibrary)
        ]
        self.database = CompileCommandsStep(compiled, self._toolset) if compiled else None
        self.clean = CleanStep(project, list(self.workspaces.values()))

    @property
    def tools(self) -> list[Tool[Any]]:
        of_ops = self.tools_for(list(self._project.libraries.values()))
        return list(dict.fromkeys([*(self.tree.tools if self.tree else ()), *of_ops]))

    def tools_for(self, libraries: list[Library]) -> list[Tool[Any]]:
        """The steps that find the tools of these libraries: quick, so they go first."""
        tools: list[Tool[Any]] = []
        for library in libraries:
            if library.table.sources:
                tools += filter(None, [self._compiler, self.nvcc])
            elif library.table.target:
                tools += self._workspace_of(library).tools
        return tools

    def _verify(self, library: Library) -> VerifyStep:
        project = self._project
        if library.table.builtin:
            return VerifyBuiltinStep(project, library, self.tensorflow)
        verify = VerifyLibraryStep(project, library, self.tensorflow)
        if isinstance(sources := project.new.libraries[library.name], SourcesLibrary):
            verify.needs.insert(0, SourcesStep(sources, self._toolset))
        else:
            workspace = self._workspace_of(library)
            target = project.new.libraries[library.name]
            assert isinstance(target, TargetLibrary)
            op = TargetStep(target, workspace, project.tree_files, self.tensorflow)
            verify.needs.insert(0, op)
        return verify

    def _workspace_of(self, library: Library) -> Workspace:
        return self._workspace(self._project.workspace_of(library))

    def _workspace(self, folder: Path) -> Workspace:
        if folder not in self.workspaces:
            p = self._project
            setup = BazelSetup(
                p.config, p.new.layout, p.new.python, p.budget, self._bazel_cc, p.files, p.tree
            )
            self.workspaces[folder] = Workspace(folder, setup)
        return self.workspaces[folder]
