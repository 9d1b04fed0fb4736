"""A step that identifies a program, so that later runs know it without starting it."""

from abc import abstractmethod

from opbuild.engine.api import Context, Job, Outcome, Run, Step, World, query
from opbuild.engine.node import Result


class QueryStep(Step[Result]):
    is_bookkeeping = True

    def run(self, job: Job) -> Outcome[Result]:
        return self.identify(job.world, job.run)

    def preview(self, context: Context) -> Outcome[Result]:
        return self.identify(context.world, query)

    @abstractmethod
    def identify(self, world: World, run: Run) -> Outcome[Result]:
        """Ask the program about itself, and change nothing."""


class Tool(QueryStep[Result]):
    @abstractmethod
    def lock_entries(self, result: Result) -> dict[str, str]:
        """Return its lines in the [tools] table of opbuild.lock."""
