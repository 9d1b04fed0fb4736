"""Base classes of steps that query a program, and cache the answer for later runs."""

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
        """Query the program. This must change nothing, because a dry run calls it too."""


class Tool(QueryStep[Result]):
    @abstractmethod
    def lock_entries(self, result: Result) -> dict[str, str]:
        """Return this tool's entries for the [tools] table of opbuild.lock."""
