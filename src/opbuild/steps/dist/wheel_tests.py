"""`test:NAME` and `dist:check:NAME`: test a library and its gradient in the wheel of ops."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path

from opbuild.diagnose import calls, shipping
from opbuild.engine.api import Command, Context, Job, Key, Outcome
from opbuild.model import Failure
from opbuild.project.library import LoadableLibrary
from opbuild.steps.dist.installed import InstalledWheelStep, blame_left_out
from opbuild.steps.dist.staged_project import StagedProject
from opbuild.steps.proof.check import CallEnvironment, Checked, CheckerStep
from opbuild.steps.proof.test import TestStep


class WheelTestStep(TestStep):
    def __init__(
        self, library: LoadableLibrary, installed: InstalledWheelStep, staged: StagedProject
    ) -> None:
        super().__init__(library, installed.venv.build.libraries[library], [installed])
        self._staged = staged

    def run(self, job: Job) -> Outcome[None]:
        try:
            return super().run(job)
        except Failure as failure:
            left_out = job.result(self._staged.venv.assemble).left_out
            findings = map(shipping.of_installed_wheel, failure.findings)
            raise Failure(*(blame_left_out(each, left_out) for each in findings)) from failure

    def _command(self, job: Job) -> AbstractContextManager[Command]:
        return self._staged.running(self._argv, job)

    def _import_advice(self, output: str) -> str | None:
        return None


class WheelCheckerStep(CheckerStep):
    """Checks a gradient in the installed wheel of ops, which may lack a file that it reads."""

    kind = "dist:check"
    shareable = False
    always_runs = True

    def __init__(
        self, library: LoadableLibrary, installed: InstalledWheelStep, staged: StagedProject
    ) -> None:
        verify = installed.venv.build.libraries[library]
        super().__init__(library, library.layout, verify, [installed])
        self._staged = staged

    def key(self, context: Context) -> Key:
        return Key()

    def run(self, job: Job) -> Outcome[Checked]:
        facts, _ = self._call_ops(job)
        table, left_out = self._library.table, job.result(self._staged.venv.assemble).left_out
        found = calls.of_users_files(facts, table, self._library.name)
        for op in facts.ops:
            found += [calls.of_fault(op.name, fault, self._timeout(job)) for fault in op.faults]
        errors = [each for each in found if each.is_error and not calls.is_ignored(each, table)]
        errors = [shipping.of_installed_wheel(replace(each, fix="")) for each in errors]
        return Outcome({}, findings=[blame_left_out(each, left_out) for each in errors])

    @contextmanager
    def _setting(self, job: Job) -> Iterator[CallEnvironment]:
        with self._staged.running(["python"], job) as command:
            assert command.cwd
            library = self._staged.installed_libraries(job)[self._library.name]
            yield CallEnvironment(Path(command.words[0]), command.env, command.cwd, library)
