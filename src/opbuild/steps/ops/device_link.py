"""Relocatable device code to one more object: a part of `op:NAME`."""

from collections.abc import Sequence
from pathlib import Path

from opbuild.diagnose import build_output
from opbuild.engine.context import Context
from opbuild.engine.gate import Output
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.process import Command
from opbuild.engine.step import Step
from opbuild.model.errors import Failure
from opbuild.steps.ops.compile_recipe import CompileRecipe


class DeviceLink(Step[None]):
    is_per_profile = True
    shareable = True

    def __init__(
        self, recipe: CompileRecipe, inputs: Sequence[Path], output: Path, command: Command
    ) -> None:
        super().__init__(f"device-link:{recipe.code.name}")
        self.outputs = [Output(output)]
        self.output = output
        self.command = command
        self._recipe = recipe
        self._inputs = inputs

    @classmethod
    def of(cls, recipe: CompileRecipe, inputs: Sequence[Path]) -> "DeviceLink | None":
        """Return the step for a library's objects and archives, if they need one."""
        output = recipe.code.objects_dir / "device.o"
        command = recipe.device_link(inputs, output)
        if not command:
            return None
        return cls(recipe, inputs, output, command)

    def key(self, context: Context) -> Key:
        key = self._recipe.tools.key([self.command], [])
        key.add_files(context.world.files(self._inputs))
        return key

    def run(self, job: Job) -> Outcome[None]:
        job.gate.make_room(self.output)
        done = job.run(self.command)
        if not done.ok:
            what = f"Linking the device code of {self._recipe.code.name}"
            raise Failure(build_output.tool_failure(what, done))
        return Outcome(None)
