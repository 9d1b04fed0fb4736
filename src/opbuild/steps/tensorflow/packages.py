"""`fetch:packages` and `fetch:installed`: download the wheels that an offline install needs."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from opbuild.engine.api import Job, Outcome, UncachedStep
from opbuild.model import Failure
from opbuild.project.downloads import Downloads
from opbuild.project.pins import Pins
from opbuild.steps.tensorflow.environment import EnvironmentStep
from opbuild.steps.tensorflow.inspection import TensorFlowStep
from opbuild.steps.tensorflow.wheel import WheelStep
from opbuild.tools.python import pip, wheelfile

_IN_A_NEW_VENV = ("pip", "setuptools")
_BUILD_TOOLS = ("setuptools", "wheel")


class FetchPackagesStep(UncachedStep[None]):
    """Downloads every wheel that the `environment` and `install` steps will ask pip for."""

    def __init__(
        self,
        downloads: Downloads,
        pins: Pins,
        environment: EnvironmentStep,
        wheel: WheelStep | None,
        *,
        refreshes: bool,
    ) -> None:
        super().__init__("fetch:packages", [environment])
        self._downloads = downloads
        self._pins = pins
        self._environment = environment
        self._wheel = wheel
        self._refreshes = refreshes

    def run(self, job: Job) -> Outcome[None]:
        wanted = [*self._environment.requirements(), *self._pins.packages()]
        of_wheel = self._wheel.requirements(job) if self._wheel else []
        wanted += of_wheel
        if self._downloads.package:
            wanted.append(self._package(job, self._downloads.package))
        if any(map(_is_local_source, wanted)):
            wanted += _BUILD_TOOLS  # pip rebuilds a local source package at every install.
        wanted += self._environment.pip_upgrade()
        with job.scratch() as scratch:
            required: list[str] = []
            for number, requirement in enumerate(dict.fromkeys(wanted)):
                if pip.project_name(requirement) in _IN_A_NEW_VENV:
                    with suppress(Failure):  # The index may lack the version bundled with Python.
                        self._fetch(job, requirement)
                else:
                    required += self._as_wheels(job, requirement, scratch / str(number))
            if required:
                self._fetch(job, *required)
        self._fetch_fallbacks(job, of_wheel)
        return Outcome(None)

    def _fetch_fallbacks(self, job: Job, requirements: Sequence[str]) -> None:
        """Download older releases too, since the unbuilt TensorFlow may reject the newest."""
        for requirement in requirements:
            if cap := pip.first_major_series(requirement):
                with suppress(Failure):  # That series may have no wheel for this Python.
                    self._fetch(job, "--only-binary=:all:", requirement, cap)

    def _package(self, job: Job, configured: str) -> str:
        """Download TensorFlow without dependencies. Return a requirement for exactly that wheel."""
        package, extras = pip.split_extras(configured)
        package = (self._pins.tensorflow() or [package])[0]
        if pip.is_remote_url(package):
            (wheel,) = self._fetch_url(job, package)
        else:
            (wheel,) = self._fetch(job, "--no-deps", package)
        if name := pip.project_name(package):
            return f"{name}{extras}=={wheelfile.version(wheel)}"
        if pip.is_remote_url(package):
            package = str(wheel)
        return f"{package}{extras}"

    def _as_wheels(self, job: Job, requirement: str, folder: Path) -> list[str]:
        """Replace a URL or local source with its wheel, which `_fetch` recognises by file name.

        Such a wheel is not from the index, so other projects must not find it in the wheelhouse.
        """
        if pip.is_remote_url(requirement):
            wheels = self._fetch_url(job, requirement)
        elif _is_local_source(requirement):
            wheels = self._make_wheels(job, folder, "--no-deps", requirement)
        else:
            return [requirement]
        return [f"{wheel}{pip.extras(requirement)}" for wheel in wheels]

    def _fetch_url(self, job: Job, requirement: str) -> list[Path]:
        """Download the wheel for a URL requirement. Return [] if this Python needs no wheel."""
        wheelhouse = self._downloads.wheelhouse
        if self._refreshes or wheelhouse.wheels_from(requirement) is None:
            with job.scratch() as scratch:
                made = self._downloads.pip(job).make_wheels(scratch, "--no-deps", requirement)
                wheelhouse.keep_from(requirement, made)
        return wheelhouse.wheels_from(requirement) or []

    def _fetch(self, job: Job, *arguments: str) -> list[Path]:
        """Save these requirements' wheels in the wheelhouse, except wheels given by path."""
        given = {Path(pip.local_archive(argument) or "").name for argument in arguments}
        with job.scratch() as scratch:
            made = self._make_wheels(job, scratch, *arguments)
            self._downloads.wheelhouse.keep(wheel for wheel in made if wheel.name not in given)
        return made

    def _make_wheels(self, job: Job, folder: Path, *arguments: str) -> list[Path]:
        """Make wheels from the wheelhouse if possible, and otherwise from the network."""
        if not self._refreshes:
            with suppress(Failure):
                return self._downloads.offline_pip(job).make_wheels(folder, *arguments)
        return self._downloads.pip(job).make_wheels(folder, *arguments)


class FetchInstalledStep(UncachedStep[None]):
    """Downloads the installed version of each of TensorFlow's dependencies.

    TensorFlow is known to import with these versions, while the newest ones may break it.
    """

    is_bookkeeping = True

    def __init__(self, downloads: Downloads, tensorflow: TensorFlowStep) -> None:
        super().__init__("fetch:installed", [tensorflow])
        self._downloads = downloads
        self._tensorflow = tensorflow

    def run(self, job: Job) -> Outcome[None]:
        from opbuild.tools.python import requirements  # Slow to import.

        python, wheelhouse = self._downloads.python, self._downloads.wheelhouse
        owners = python.owners(job.result(self._tensorflow).facts.folder)
        for package in requirements.dependencies(owners, python.packages()):
            if package.is_from_index(job.world) and not wheelhouse.holds(package):
                # The index may lack a package that came with Python or from conda.
                with job.scratch() as scratch, suppress(Failure):
                    wanted = ["--no-deps", package.requirement]
                    wheelhouse.keep(self._downloads.pip(job).make_wheels(scratch, *wanted))
        return Outcome(None)


def _is_local_source(requirement: str) -> bool:
    """Return whether a requirement is a folder or a source archive on the local disk."""
    path = pip.local_path(requirement)
    return path is not None and not path.endswith(".whl")
