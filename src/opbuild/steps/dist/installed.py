"""`dist:verify`: install the wheel of ops in a new venv, and check that its ops register."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath

from opbuild.diagnose import shipping
from opbuild.engine import disk
from opbuild.engine.api import Command, Completed, Context, Job, Key, Outcome, Step
from opbuild.model import Finding
from opbuild.model.facts import Imported
from opbuild.steps.dist.proof_venv import WheelTestVenv, is_tensorflow
from opbuild.steps.proof.runtime import loading_key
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
        version = job.result(build.tensorflow).facts.version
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
