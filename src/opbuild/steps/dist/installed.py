"""Testing the installed wheel of ops: `dist:verify` imports it, and then its tests run."""

import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path, PurePath

from opbuild.diagnose import shipping
from opbuild.engine import disk
from opbuild.engine.api import Command, Completed, Context, Job, Key, Outcome, Step, UncachedStep
from opbuild.model import Failure, Finding
from opbuild.model.facts import Imported
from opbuild.project.library import LoadableLibrary
from opbuild.steps.dist import needed_package
from opbuild.steps.dist.proof_venv import WheelTestVenv, is_tensorflow
from opbuild.steps.dist.staged_project import StagedProject
from opbuild.steps.proof.check import CallEnvironment, Checked, CheckerStep
from opbuild.steps.proof.project_ops import ProjectOps
from opbuild.steps.proof.runtime import loading_key
from opbuild.steps.proof.test import TestStep
from opbuild.tf.installed import Prober
from opbuild.tools.python import pip, uses


class InstalledWheelStep(Step[None]):
    def __init__(self, venv: WheelTestVenv) -> None:
        verifies = venv.build.libraries.values()
        super().__init__("dist:verify", [venv.assemble, venv.build.tensorflow, *verifies])
        self.venv = venv

    def key(self, context: Context) -> Key:
        key = loading_key(self.venv.build.tensorflow, context)
        key.add("wheel", context.world.digest(context.result(self.venv.assemble).path), "the wheel")
        return key

    def run(self, job: Job) -> Outcome[None]:
        build, wheel = self.venv.build, job.result(self.venv.assemble)
        modules = {library.module_name: library.name for library in build.libraries}
        built = {each.name: job.result(verify).load for each, verify in build.libraries.items()}
        python = self.venv.get(job).python
        with disk.scratch() as scratch:

            def run(command: Command) -> Completed:
                return job.run(self.venv.isolate(command, scratch, job))

            imported, done = Prober(python, run, scratch).imported([*modules, *wheel.packages])
        findings = shipping.of_import(imported or Imported(), done, built, modules)
        findings = [blame_left_out(finding, wheel.left_out) for finding in findings]
        tensorflow = job.result(build.tensorflow).facts
        findings += needed_package.warnings(build.libraries, tensorflow, wheel.requirements)
        version = tensorflow.version
        for requirement in filter(is_tensorflow, wheel.requirements):
            if pip.excludes(requirement, version, build.python.current()):
                findings.append(shipping.requirement_excludes(requirement, version))
        return Outcome(None, findings=findings)


def blame_left_out(finding: Finding, left_out: Mapping[str, Finding]) -> Finding:
    """If an error mentions a file omitted from the wheel, return that file's error instead."""
    for name, refusal in left_out.items():
        module = uses.module_name(PurePath(name))
        patterns = [rf"/{re.escape(name)}\b"]
        if module:
            patterns.append(f"No module named '{re.escape(module)}'")
        if finding.is_error and re.search("|".join(patterns), finding.full_text):
            return replace(refusal, detail=finding.detail, library=finding.library)
    return finding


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


class WheelCheckerStep(UncachedStep[Checked], CheckerStep):
    """Checks a gradient in the installed wheel of ops, which may lack a file that it reads."""

    kind = "dist:check"
    shareable = False

    def __init__(
        self,
        library: LoadableLibrary,
        project_ops: ProjectOps,
        installed: InstalledWheelStep,
        staged: StagedProject,
    ) -> None:
        verify = installed.venv.build.libraries[library]
        super().__init__(library, library.layout, verify, project_ops, [installed])
        self._staged = staged

    def run(self, job: Job) -> Outcome[Checked]:
        facts, _ = self._call_ops(job)
        left_out = job.result(self._staged.venv.assemble).left_out
        found: list[Finding | None] = [*self._file_findings(facts, job)]
        for op in facts.ops:
            found += [self._finding_of(op.name, fault, job) for fault in op.faults]
        errors = [replace(each, fix="") for each in found if each and each.is_error]
        errors = [blame_left_out(shipping.of_installed_wheel(each), left_out) for each in errors]
        return Outcome(Checked({}), findings=errors)

    @contextmanager
    def _call_environment(self, job: Job) -> Iterator[CallEnvironment]:
        with self._staged.running(["python"], job) as command:
            assert command.cwd
            library = self._staged.installed_libraries(job)[self._library.name]
            yield CallEnvironment(Path(command.words[0]), command.env, command.cwd, library)
