"""`dist:verify`: install the wheel away from the project, import it, and look for its ops."""

import tempfile
from dataclasses import replace
from pathlib import Path

from opbuild.diagnose import shipping
from opbuild.engine.context import Context
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.process import Command, Completed
from opbuild.engine.step import Step
from opbuild.model.errors import Failure
from opbuild.model.facts import Imported
from opbuild.steps.dist.assemble import AssembleStep
from opbuild.steps.dist.builds import VariantBuild
from opbuild.steps.proof.runtime import loading_key
from opbuild.tf import versions
from opbuild.tf.installed import Prober
from opbuild.tools.python import pip
from opbuild.tools.python.venv import Venv


class InstalledWheelStep(Step[None]):
    """Proves the wheel in a new venv, which sees the variant's packages and changes none."""

    def __init__(self, assemble: AssembleStep, build: VariantBuild) -> None:
        super().__init__("dist:verify", [assemble, build.tensorflow, *build.libraries.values()])
        self._assemble = assemble
        self._build = build

    def key(self, context: Context) -> Key:
        key = loading_key(self._build.tensorflow, context)
        key.add("wheel", context.world.digest(context.result(self._assemble).path), "the wheel")
        return key

    def run(self, job: Job) -> Outcome[None]:
        libraries = self._build.libraries
        modules = {library.module_name: library.name for library in libraries}
        built = {library.name: job.result(verify).load for library, verify in libraries.items()}
        with job.gate.scratch(Path(tempfile.gettempdir())) as scratch:
            venv = self._install(scratch / "venv", job)

            def run_away_from_the_project(command: Command) -> Completed:
                variables = {**command.env, "PYTHONPATH": None, "PYTHONHOME": None}
                return job.run(replace(command, cwd=scratch, env=variables))

            prober = Prober(venv.python, run_away_from_the_project, scratch)
            imported, done = prober.imported([*modules, *job.result(self._assemble).packages])
        findings = shipping.of_import(imported or Imported(), done, built, modules)
        version = job.result(self._build.tensorflow).facts.version
        for requirement in filter(_is_tensorflow, job.result(self._assemble).requirements):
            if pip.excludes(requirement, version):
                findings.append(shipping.requirement_excludes(requirement, version))
        return Outcome(None, findings=findings)

    def _install(self, folder: Path, job: Job) -> Venv:
        """Make the venv, with the wheel and with whatever it requires that the variant lacks."""
        wheel = job.result(self._assemble)
        venv = Venv(folder, job.world)
        venv.create_empty(self._build.python.current(), job.run)
        venv.see_packages_of(self._site_dirs(job))
        installer = self._build.downloads.pip(job)
        installer = replace(installer, python=venv.python, cwd=folder, skips_bytecode=True)
        try:
            installer.install("--no-deps", "--ignore-installed", wheel.path)
        except Failure as failure:
            raise Failure(*map(shipping.with_install_fix, failure.findings)) from failure
        if others := [text for text in wheel.requirements if not _is_tensorflow(text)]:
            # One of them may require `tensorflow`, which must not hide the variant's own.
            version = job.result(self._build.tensorflow).facts.version
            venv.count_as_installed("tensorflow", version)
            installer.install("--", *others, f"tensorflow=={version}")
        return venv

    def _site_dirs(self, context: Context) -> list[Path]:
        """Return the folders of the variant's packages, without any that leads to the project."""
        folders = self._build.python.current().site_dirs
        tensorflow = context.result(self._build.tensorflow).facts.folder
        return [*(path for path in folders if pip.is_site_dir(path)), tensorflow.parent]


def _is_tensorflow(requirement: str) -> bool:
    return versions.is_distribution(pip.required_name(requirement))
