"""A step that identifies a program, so that later runs know it without starting it."""

from abc import abstractmethod

from opbuild.engine.job import Job
from opbuild.engine.process import Run
from opbuild.engine.step import Outcome, Result, Step


class Tool(Step[Result]):
    def run(self, job: Job) -> Outcome[Result]:
        return self.identify(job.run)

    @abstractmethod
    def identify(self, run: Run) -> Outcome[Result]:
        """Ask the program, and record nothing. A dry run can call this."""

    @abstractmethod
    def locked(self, result: Result) -> dict[str, str]:
        """Its lines in opbuild.lock."""
