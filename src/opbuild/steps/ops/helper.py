"""`helper:NAME`: compile shared code once, into an archive for the libraries that use it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opbuild.diagnose import build_output
from opbuild.engine.context import Context
from opbuild.engine.execution import run_parts
from opbuild.engine.gate import Output
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Node, Outcome
from opbuild.engine.step import Step
from opbuild.model.errors import Failure
from opbuild.project.sources import SourceSet
from opbuild.steps.ops.compile import Compile, remove_strays, sum_of_parts
from opbuild.steps.ops.compile_recipe import CompileRecipe
from opbuild.steps.ops.toolset import Toolset, ToolsetSteps
from opbuild.tools.cxx import archive


class HelperStep(Step[None]):
    is_per_profile = True
    assembles = True

    def __init__(
        self, code: SourceSet, tool_steps: ToolsetSteps, needs: Sequence[Node[Any]]
    ) -> None:
        super().__init__(code.label, needs)
        self.outputs = [Output(code.archive)]
        self.code = code
        self._tool_steps = tool_steps

    def recipe(self, context: Context) -> CompileRecipe:
        return CompileRecipe(self._tool_steps.toolset(context), self.code)

    def key(self, context: Context) -> Key:
        self.code.validate()
        recipe, sources = self.recipe(context), self.code.sources()
        recipe.tools.require_matching_toolkit()
        key = recipe.tools.key([recipe.command(source) for source in sources], recipe.all_flags)
        key.add_files(context.world.files(sources))
        return key

    def run(self, job: Job) -> Outcome[None]:
        recipe, sources = self.recipe(job), self.code.sources()
        compiles = [Compile(recipe, source) for source in sources]
        run_parts(job, compiles)
        objects = [recipe.object_of(source) for source in sources]
        gathering = Archive(recipe.tools, self.code, objects)
        run_parts(job, [gathering])
        remove_strays(self.code, [*objects, self.code.archive], job)
        return sum_of_parts(job, compiles, [gathering])


class Archive(Step[None]):
    """Objects to an archive, from which a linker takes only those that are referred to."""

    is_per_profile = True
    shareable = True

    def __init__(self, tools: Toolset, code: SourceSet, objects: Sequence[Path]) -> None:
        super().__init__(f"archive:{code.name}")
        self.outputs = [Output(code.archive)]
        self._tools = tools
        self._code = code
        self._objects = objects

    def key(self, context: Context) -> Key:
        key = self._tools.key([self._tools.command(self._arguments())], [])
        key.add_files(context.world.files(self._objects))
        return key

    def run(self, job: Job) -> Outcome[None]:
        job.gate.make_room(self._code.archive)
        archiver = archive.archiver(self._tools.compiler, job.world.root, job.run)
        done = job.run(archiver.with_arguments(self._arguments()))
        if not done.ok:
            raise Failure(build_output.tool_failure(f"Archiving {self._code.name}", done))
        return Outcome(None)

    def _arguments(self) -> list[str]:
        return [archive.CREATE, *map(self._tools.operand, [self._code.archive, *self._objects])]
