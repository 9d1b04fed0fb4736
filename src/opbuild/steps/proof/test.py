"""`test:NAME`: run the user's test command in the target Python environment."""

import re
import shlex
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from opbuild.engine import files, lock
from opbuild.engine.api import Command, Job, Node, Outcome, UncachedStep
from opbuild.model import Code, Failure, describe_exit, listing, tail
from opbuild.project.library import Library
from opbuild.steps.proof.verify import VerifyStep


class TestStep(UncachedStep[None]):
    is_per_profile = True
    atomic = False  # A failure then leaves an unfinished record, which `dist` looks for.

    def __init__(
        self, library: Library, verify: VerifyStep, needs: Sequence[Node[Any]] = ()
    ) -> None:
        super().__init__(f"test:{library.name}", [verify, *needs], library.name)
        self._runtime = verify.runtime
        self._python = verify.runtime.python
        self._argv = library.table.test

    def run(self, job: Job) -> Outcome[None]:
        # A test runner would capture a sanitizer's report and lose it, so write it to a file.
        with self._command(job) as plain, job.scratch() as scratch:
            command = plain.with_env(lock.for_child(job.state))
            done = job.stream(self._runtime.prepared(command, job, reports=scratch / "report"))
            reports = "".join(map(files.read_text, sorted(scratch.iterdir())))
        typed = shlex.join(self._argv)
        again = shlex.join(["opbuild", "run", *job.state.profile.option, *self._argv])
        if reports:
            job.note(reports)
        if report := self._runtime.memory_error(reports, f"`{typed}`", job):
            raise Failure(replace(report, fix=f"Run the test again with `{again}`."))
        if not done.ok:
            raise Failure.of(
                Code.TEST_FAILED,
                f"`{typed}` {describe_exit(done.returncode)}.",
                self._import_advice(done.output) or f"Run the test again with `{again}`.",
                tail(done.output, 20),
            )
        return Outcome(None)

    def _command(self, job: Job) -> AbstractContextManager[Command]:
        return nullcontext(self._python.command(self._argv, job.world.root))

    def _import_advice(self, output: str) -> str | None:
        """If the test could not import one of the project's own packages, explain why."""
        packages = self._python.own_packages
        for name in re.findall(r"Error: No module named '(\w+)'", output):
            folder = packages.folder_of(name)
            if not folder or folder in self._python.import_path():
                continue
            cause = f"{name} has no __init__.py"
            if hidden := packages.hidden_by(folder, self._python.current()):
                cause = f"it would hide the installed {listing(hidden)}"
            return (
                f"{name} is in {folder}, which opbuild keeps off the import path because {cause}. "
                "Fix that cause, or add the folder to PYTHONPATH."
            )
        return None
