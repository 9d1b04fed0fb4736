"""The part of a plan that generates and compiles the sources of ops and helpers."""

from collections.abc import Sequence
from typing import Any

from opbuild.engine.api import BuildState, Node
from opbuild.project.generator import Generator, OutputIndex, dependencies, find_cycle, run_order
from opbuild.project.library import SourcesLibrary
from opbuild.project.python import TargetPython
from opbuild.project.sources import SourceSet
from opbuild.steps.ops.compile_commands import CompileCommandsStep
from opbuild.steps.ops.generate import GeneratedFolderStep, GenerateStep, last_written
from opbuild.steps.ops.sources import HelperStep, SourcesStep
from opbuild.steps.ops.toolset import ShimsStep, ToolsetSteps


class SourcesPlan:
    def __init__(
        self,
        source_sets: Sequence[SourceSet],
        generators: Sequence[Generator],
        python: TargetPython,
        tool_steps: ToolsetSteps,
        state: BuildState,
    ) -> None:
        self.tool_steps = tool_steps
        self.shims = ShimsStep(tool_steps)
        self.generators = _generator_steps(generators, python, tool_steps, state)
        self._source_sets = source_sets
        self._state = state
        self.helpers: dict[str, HelperStep] = {}
        for code in source_sets:
            if code.kind == "helpers":
                self.helpers[code.name] = HelperStep(code, tool_steps, self._needs(code))

    def build(self, library: SourcesLibrary, linked: Sequence[Node[Any]]) -> SourcesStep:
        """Return a library's build step. `linked` are the steps of the libraries it links to."""
        code = library.code
        helpers = [self.helpers[helper.name] for helper in code.helpers if helper.table.sources]
        return SourcesStep(library, self.tool_steps, [*self._needs(code), *linked], helpers)

    def compile_commands(self) -> CompileCommandsStep:
        return CompileCommandsStep(self._source_sets, self.tool_steps)

    def _needs(self, code: SourceSet) -> list[Node[Any] | None]:
        """Return the steps that must finish before these sources are compiled."""
        packages = [self.tool_steps.packages[name] for name in code.inherited("pkg_config")]
        return [*self.tool_steps.all, self.shims, *packages, *self._generators_for(code)]

    def _generators_for(self, code: SourceSet) -> list[GenerateStep]:
        """Return the generators that these sources depend on.

        Every compile waits for every generator anyway, since an edit may include a new header. But
        `status` should call the sources stale only because of a generator whose output they read.
        """
        if not self.generators:
            return []
        record = self._state.record(self._state.in_profile(code.step_name))
        if not record:
            return self.generators
        world = self._state.world
        read = {world.path(name) for name in (*record.files, *record.discovered)}
        needed = []
        for step in self.generators:
            written = {output.path for output in step.outputs}
            written.update(last_written(step.name, self._state))
            if written & read or not all(map(world.exists, written)):
                needed.append(step)
        return needed


def _generator_steps(
    generators: Sequence[Generator], python: TargetPython, tools: ToolsetSteps, state: BuildState
) -> list[GenerateStep]:
    if not generators:
        return []
    by_name = {generator.name: generator for generator in generators}
    folder = GeneratedFolderStep(generators[0].scope, generators)
    reads = _generator_dependencies(generators, state)
    steps: dict[str, GenerateStep] = {}
    for name in run_order(reads):
        needs = [steps[other] for other in reads[name]]
        steps[name] = GenerateStep(by_name[name], folder, python, tools, needs, steps.values())
    return list(steps.values())


def _generator_dependencies(
    generators: Sequence[Generator], state: BuildState
) -> dict[str, list[str]]:
    """Map each generator to those whose outputs it lists as inputs, or read in its last run."""
    named, index = dependencies(generators), OutputIndex(generators)
    with_seen = {}
    for generator in generators:
        name, record = generator.name, state.record(generator.step_name)
        seen = index.makers_of(map(state.world.absolute, record.discovered if record else ()))
        with_seen[name] = [other for other in dict.fromkeys([*named[name], *seen]) if other != name]
    if find_cycle(with_seen):  # The recorded reads are out of date.
        return named
    return with_seen
