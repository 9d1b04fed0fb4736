"""`fetch:packages`: the wheels of all that the environment and the install will ask pip for."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.config.schema import CudaTable
from opbuild.diagnose.formatting import tail
from opbuild.engine.context import Context
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.step import Step
from opbuild.model.errors import Failure
from opbuild.model.findings import Code
from opbuild.project.downloads import Downloads
from opbuild.project.pins import Pins
from opbuild.steps.tensorflow.environment import EnvironmentStep
from opbuild.tf import cuda, versions
from opbuild.tf.tree import SourceTree
from opbuild.tools.python import interpreter, pip, wheelfile
from opbuild.tools.python.wheelhouse import is_address

_IN_A_NEW_VENV = ("pip", "setuptools")


@dataclass(frozen=True)
class FutureWheel:
    """The wheel that a tree will make, as far as its setup.py tells."""

    tree: SourceTree
    cuda: CudaTable
    downloads: Downloads

    def requirements(self, job: Job) -> list[str]:
        """Return what installing it will require. The script is run, since it has conditions."""
        script = self.tree.setup_script
        if not script:
            return []
        with job.scratch() as scratch:
            python, answer = self.downloads.python.executable, scratch / "answer.json"
            ask = interpreter.probe(python, answer, "setup_script.requirements", path=str(script))
            done = job.run(replace(ask, cwd=scratch))  # It lists the files in its working folder.
            if not done.ok:
                message = f"{script} does not run, so the wheel's requirements are not known."
                raise Failure.of(Code.BUILD_FAILED, message, "", tail(done.output))
            declared = json.loads(answer.read_text())
        required: list[str] = declared["required"]
        if self.cuda.enabled and self.tree.has_hermetic_cuda:
            required += cuda.wheel_libraries(self.tree, declared["extras"])
        return required

    def check_fetched(self, job: Job) -> None:
        """Raise now if the install that follows the build would fail without a network."""
        installed = self.downloads.python.packages()
        if lacking := [text for text in self.requirements(job) if pip.unmet([text], installed)]:
            with job.scratch() as scratch:
                self.downloads.pip(job).make_wheels(scratch, *lacking)


class FetchPackagesStep(Step[None]):
    always_runs = True

    def __init__(
        self,
        downloads: Downloads,
        pins: Pins,
        environment: EnvironmentStep,
        wheel: FutureWheel | None,
    ) -> None:
        super().__init__("fetch:packages", [environment])
        self._downloads = downloads
        self._pins = pins
        self._environment = environment
        self._wheel = wheel

    def key(self, context: Context) -> Key:
        return Key()

    def run(self, job: Job) -> Outcome[None]:
        wanted = [*self._environment.requirements(), *self._pins.packages()]
        if self._wheel:
            wanted += self._wheel.requirements(job)
        elif self._downloads.package:
            wanted += self._package(job, self._downloads.package)
        if any(self._downloads.layout.path(text).is_dir() for text in wanted if "/" in text):
            wanted += ["setuptools", "wheel"]  # pip builds a folder again at each install.
        wanted += self._environment.pip_upgrade()
        seeds = [text for text in wanted if pip.project_name(text) in _IN_A_NEW_VENV]
        self._fetch(job, *[self._kept_form(job, text) for text in wanted if text not in seeds])
        for seed in dict.fromkeys(seeds):
            with suppress(Failure):  # An index need not have the version that Python comes with.
                self._fetch(job, seed)
        return Outcome(None)

    def _package(self, job: Job, configured: str) -> list[str]:
        """Fetch TensorFlow alone, and return it with the caps that its version needs."""
        package, extras = pip.split_extras(configured)
        package = self._kept_form(job, (self._pins.tensorflow() or [package])[0])
        (wheel,) = self._fetch(job, "--no-deps", package)
        version = wheelfile.version(wheel)
        if name := pip.project_name(package):
            return [f"{name}{extras}=={version}", *versions.dependency_caps(version)]
        return [f"{package}{extras}", *versions.dependency_caps(version)]

    def _kept_form(self, job: Job, requirement: str) -> str:
        """Fetch a requirement that has a URL, and return its wheel's path. Return others as is."""
        if not is_address(requirement):
            return requirement
        wheelhouse = self._downloads.wheelhouse
        if not wheelhouse.wheel_from(requirement):
            with job.scratch() as scratch:
                made = self._downloads.pip(job).make_wheels(scratch, "--no-deps", requirement)
                wheelhouse.keep(made, requirement)
        return str(wheelhouse.wheel_from(requirement))

    def _fetch(self, job: Job, *arguments: str) -> list[Path]:
        """Keep the wheels for these requirements. The network is used only if some are missing."""
        installer, wheelhouse = self._downloads.pip(job), self._downloads.wheelhouse
        with job.scratch() as scratch:
            try:
                made = replace(installer, wheelhouse=wheelhouse).make_wheels(scratch, *arguments)
            except Failure:
                made = installer.make_wheels(scratch, *arguments)
            local = {Path(pip.local_archive(argument) or "").name for argument in arguments}
            wheelhouse.keep(wheel for wheel in made if wheel.name not in local)
        return made
