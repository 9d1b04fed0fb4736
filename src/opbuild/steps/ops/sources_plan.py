"""The part of a plan that compiles `sources` ops and their helpers."""

from typing import Any

from opbuild.engine.node import Node
from opbuild.project.library import SourcesLibrary
from opbuild.project.opening import Project
from opbuild.project.sources import SourceSet
from opbuild.steps.ops.compile_commands import CompileCommandsStep
from opbuild.steps.ops.helper import HelperStep
from opbuild.steps.ops.shims import ShimsStep
from opbuild.steps.ops.sources import SourcesStep
from opbuild.steps.ops.toolset import ToolsetSteps
from opbuild.steps.tensorflow.inspection import TensorFlowStep
from opbuild.steps.toolchain.compiler import OpCompilerStep
from opbuild.steps.toolchain.nvcc import NvccStep
from opbuild.steps.toolchain.pkg_config import PkgConfigStep


class SourcesPlan:
    def __init__(
        self,
        project: Project,
        tensorflow: TensorFlowStep,
        compiler: OpCompilerStep,
        nvcc: NvccStep | None,
    ) -> None:
        packages = {}
        for code in project.source_sets:
            packages.update({name: PkgConfigStep(name) for name in code.table.pkg_config})
        tool_steps = ToolsetSteps(
            project.config, project.layout, tensorflow, compiler, nvcc, packages
        )
        self.tool_steps = tool_steps
        self.shims = ShimsStep(tool_steps)
        self._project = project
        self.helpers: dict[str, HelperStep] = {}
        for name, code in project.scope.helpers.items():
            self.helpers[name] = HelperStep(code, tool_steps, self._needs(code))

    def build(self, library: SourcesLibrary) -> SourcesStep:
        """Return the step that builds a library. A helper without sources needs none."""
        code = library.code
        helpers = [self.helpers[helper.name] for helper in code.helpers if helper.table.sources]
        return SourcesStep(library, self.tool_steps, self._needs(code), helpers)

    def goals(self) -> list[Node[Any]]:
        """Return what goes with building any `sources` op."""
        return [CompileCommandsStep(self._project.source_sets, self.tool_steps)]

    def _needs(self, code: SourceSet) -> list[Node[Any]]:
        """Return what must be there before some sources are compiled."""
        packages = [self.tool_steps.packages[name] for name in code.inherited("pkg_config")]
        return [*self.tool_steps.all, self.shims, *packages]
