"""`test:NAME`: the user's own command, in the target environment."""

import shlex
from dataclasses import replace

from opbuild.diagnose.formatting import describe_exit, tail
from opbuild.engine import lock
from opbuild.engine.context import Context
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.step import Step
from opbuild.model.errors import Failure
from opbuild.model.findings import Code
from opbuild.project.library import Library
from opbuild.project.python import TargetPython
from opbuild.steps.proof.verify import VerifyStep


class TestStep(Step[None]):
    always_runs = True  # A command may read anything.

    def __init__(self, library: Library, python: TargetPython, verify: VerifyStep) -> None:
        super().__init__(f"test:{library.name}", [verify], library.name)
        self._python = python
        self._argv = library.table.test

    def key(self, context: Context) -> Key:
        return Key()

    def run(self, job: Job) -> Outcome[None]:
        command = self._python.command(self._argv, job.world.root)
        done = job.stream(replace(command, env={**command.env, **lock.for_child(job.state)}))
        if not done.ok:
            typed = shlex.join(self._argv)
            raise Failure.of(
                Code.TEST_FAILED,
                f"`{typed}` {describe_exit(done.returncode)}.",
                f"Run it again with `opbuild run {typed}`.",
                tail(done.output, 20),
            )
        return Outcome(None)
