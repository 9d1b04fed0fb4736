"""`test:NAME`: the user's own command, in the target environment."""

import shlex
from dataclasses import replace

from opbuild.diagnose.formatting import ending, tail
from opbuild.engine import lock
from opbuild.engine.context import Context
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.step import Step
from opbuild.model.errors import Failure
from opbuild.model.findings import Code
from opbuild.steps.library import Library
from opbuild.steps.project import Project
from opbuild.steps.proof.verify import VerifyStep


class TestStep(Step[None]):
    always_runs = True  # A command may read anything.

    def __init__(self, project: Project, library: Library, verify: VerifyStep) -> None:
        super().__init__(f"test:{library.name}", [verify], library.name)
        self._project = project
        self._argv = library.table.test

    def key(self, context: Context) -> Key:
        return Key()

    def run(self, job: Job) -> Outcome[None]:
        root = self._project.root
        plain = self._project.in_environment(self._argv, root)
        done = job.stream(replace(plain, env={**plain.env, lock.HELD_VARIABLE: str(root)}))
        if not done.ok:
            command = shlex.join(self._argv)
            raise Failure.of(
                Code.TEST_FAILED,
                f"`{command}` {ending(done.returncode)}.",
                f"Run it again with `opbuild run {command}`.",
                tail(done.output, 20),
            )
        return Outcome(None)
