"""A step that identifies a program, so that later runs know it without starting it."""

from abc import abstractmethod

from opbuild.engine.job import Job
from opbuild.engine.node import Outcome, Result
from opbuild.engine.process import Run
from opbuild.engine.step import Step


class Tool(Step[Result]):
    def run(self, job: Job) -> Outcome[Result]:
        return self.identify(job.run)

    def known(self, run: Run) -> Outcome[Result]:
        """For a dry run, in which the step may not have been settled."""
        return self.outcome or self.identify(run)

    @abstractmethod
    def identify(self, run: Run) -> Outcome[Result]:
        """Ask the program, and record nothing."""

    @abstractmethod
    def locked(self, result: Result) -> dict[str, str]:
        """Its lines in opbuild.lock."""
