"""`shims`: links that stand for the include folders which the wheel lacks."""

from opbuild.engine.context import Context
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.step import Step
from opbuild.steps.ops.toolset import ToolsetSteps


class ShimsStep(Step[None]):
    """Makes the links in opbuild's own folder, so that site-packages is never edited."""

    is_bookkeeping = True

    def __init__(self, tool_steps: ToolsetSteps) -> None:
        super().__init__("shims", tool_steps.all)
        self._tool_steps = tool_steps
        self._folder = tool_steps.layout.shims_dir

    def key(self, context: Context) -> Key:
        key = Key()
        for name, folder in self._tool_steps.toolset(context).shims.items():
            key.add(name, folder)
        return key

    def drift(self, context: Context, result: None) -> str | None:
        world = context.world
        for name, folder in self._tool_steps.toolset(context).shims.items():
            if world.resolve(self._folder / name) != world.resolve(folder):
                return f"the link for {name} is gone"
        return None

    def run(self, job: Job) -> Outcome[None]:
        job.gate.remove(self._folder)
        for name, folder in self._tool_steps.toolset(job).shims.items():
            job.gate.link(self._folder / name, folder)
        return Outcome(None)
