"""`fetch:packages`: the wheels of all that the environment and the install will ask pip for."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from opbuild.engine.api import Context, Job, Key, Outcome, Step
from opbuild.model import Failure
from opbuild.project.downloads import Downloads
from opbuild.project.pins import Pins
from opbuild.steps.tensorflow.environment import EnvironmentStep
from opbuild.steps.tensorflow.inspection import TensorFlowStep
from opbuild.steps.tensorflow.wheel import WheelStep
from opbuild.tools.python import pip, wheelfile

_IN_A_NEW_VENV = ("pip", "setuptools")
_BUILD_TOOLS = ("setuptools", "wheel")


class FetchPackagesStep(Step[None]):
    always_runs = True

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

    def key(self, context: Context) -> Key:
        return Key()

    def run(self, job: Job) -> Outcome[None]:
        wanted = [*self._environment.requirements(), *self._pins.packages()]
        of_wheel = self._wheel.requirements(job) if self._wheel else []
        wanted += of_wheel
        if self._downloads.package:
            wanted.append(self._package(job, self._downloads.package))
        if any(map(_is_local_source, wanted)):
            wanted += _BUILD_TOOLS  # pip builds it again at each install.
        wanted += self._environment.pip_upgrade()
        with job.scratch() as scratch:
            required: list[str] = []
            for number, requirement in enumerate(dict.fromkeys(wanted)):
                if pip.project_name(requirement) in _IN_A_NEW_VENV:
                    with suppress(Failure):  # An index need not have the version that Python has.
                        self._fetch(job, requirement)
                else:
                    required += self._without_sources(job, requirement, scratch / str(number))
            if required:
                self._fetch(job, *required)
        self._fetch_fallbacks(job, of_wheel)
        return Outcome(None)

    def _fetch_fallbacks(self, job: Job, requirements: Sequence[str]) -> None:
        """Keep older releases too, since a wheel that is not built yet cannot be tried now."""
        for requirement in requirements:
            if cap := pip.first_major_series(requirement):
                with suppress(Failure):  # That series may have no wheel for this Python.
                    self._fetch(job, "--only-binary=:all:", requirement, cap)

    def _package(self, job: Job, configured: str) -> str:
        """Fetch TensorFlow alone, and return the requirement for that very wheel."""
        package, extras = pip.split_extras(configured)
        package = (self._pins.tensorflow() or [package])[0]
        if pip.is_address(package):
            (wheel,) = self._fetch_address(job, package)
        else:
            (wheel,) = self._fetch(job, "--no-deps", package)
        if name := pip.project_name(package):
            return f"{name}{extras}=={wheelfile.version(wheel)}"
        if pip.is_address(package):
            package = str(wheel)
        return f"{package}{extras}"

    def _without_sources(self, job: Job, requirement: str, folder: Path) -> list[str]:
        """Replace a URL or a local source by its wheel, so that `_fetch` knows it by its name.

        Such a wheel is not the index's, so other projects must not find it in the wheelhouse.
        """
        if pip.is_address(requirement):
            wheels = self._fetch_address(job, requirement)
        elif _is_local_source(requirement):
            wheels = self._make_wheels(job, folder, "--no-deps", requirement)
        else:
            return [requirement]
        return [f"{wheel}{pip.extras(requirement)}" for wheel in wheels]

    def _fetch_address(self, job: Job, requirement: str) -> list[Path]:
        """Keep the wheel of a requirement that has a URL, and return it if one is needed."""
        wheelhouse = self._downloads.wheelhouse
        if self._refreshes or wheelhouse.wheels_from(requirement) is None:
            with job.scratch() as scratch:
                made = self._downloads.pip(job).make_wheels(scratch, "--no-deps", requirement)
                wheelhouse.keep_from(requirement, made)
        return wheelhouse.wheels_from(requirement) or []

    def _fetch(self, job: Job, *arguments: str) -> list[Path]:
        """Keep the wheels that these requirements need, but not those that they give by path."""
        given = {Path(pip.local_archive(argument) or "").name for argument in arguments}
        with job.scratch() as scratch:
            made = self._make_wheels(job, scratch, *arguments)
            self._downloads.wheelhouse.keep(wheel for wheel in made if wheel.name not in given)
        return made

    def _make_wheels(self, job: Job, folder: Path, *arguments: str) -> list[Path]:
        """Make wheels from what is kept if that will do, and else from the network."""
        if not self._refreshes:
            with suppress(Failure):
                return self._downloads.offline_pip(job).make_wheels(folder, *arguments)
        return self._downloads.pip(job).make_wheels(folder, *arguments)


class FetchInstalledStep(Step[None]):
    """Where the newest release of a dependency breaks the import, keeps the one that works."""

    always_runs = True
    is_bookkeeping = True

    def __init__(self, downloads: Downloads, tensorflow: TensorFlowStep) -> None:
        super().__init__("fetch:installed", [tensorflow])
        self._downloads = downloads
        self._tensorflow = tensorflow

    def key(self, context: Context) -> Key:
        return Key()

    def run(self, job: Job) -> Outcome[None]:
        from opbuild.tools.python import requirements  # Slow to import.

        python, wheelhouse = self._downloads.python, self._downloads.wheelhouse
        owners = python.owners(job.result(self._tensorflow).facts.folder)
        for package in requirements.dependencies(owners, python.packages()):
            if package.is_from_index(job.world) and not wheelhouse.holds(package):
                # An index need not have what came with Python, or from conda.
                with job.scratch() as scratch, suppress(Failure):
                    wanted = ["--no-deps", package.requirement]
                    wheelhouse.keep(self._downloads.pip(job).make_wheels(scratch, *wanted))
        return Outcome(None)


def _is_local_source(requirement: str) -> bool:
    """Return whether a requirement is a folder or a source archive on this machine."""
    path = pip.local_path(requirement)
    return path is not None and not path.endswith(".whl")
