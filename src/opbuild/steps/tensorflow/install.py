"""`install`: make the wheel the one TensorFlow in the environment."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.context import Context
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.step import Step
from opbuild.engine.world import World
from opbuild.model.errors import Failure
from opbuild.model.facts import Interpreter
from opbuild.model.findings import Code
from opbuild.steps.project import Project
from opbuild.steps.tensorflow.environment import EnvironmentStep
from opbuild.steps.tensorflow.wheel import WheelStep
from opbuild.tf import versions
from opbuild.tools.python import interpreter as python
from opbuild.tools.python import pip
from opbuild.tools.python.pip import Distribution, Pip


@dataclass(frozen=True)
class Install:
    distribution: str
    digest: str
    requirements: tuple[str, ...]


class InstallStep(Step[Install]):
    result_type = Install
    atomic = False

    def __init__(
        self, project: Project, environment: EnvironmentStep, wheel: WheelStep | None
    ) -> None:
        super().__init__("install", [environment, wheel])
        self._project = project
        self._environment = environment
        self._pins = environment.pins
        self.wheel = wheel
        self._package, self._extras = _split_extras(project.config.tensorflow.package or "")

    def key(self, context: Context) -> Key:
        settings = {"the environment": str(self._project.python().purelib)}
        if self.wheel:
            return Key(settings | {"the wheel": self.wheel.result.digest})
        settings["tensorflow.package"] = self._package + self._extras
        return Key(settings, self._project.world.files(filter(None, [self.local_wheel()])))

    def drift(self, context: Context, result: Install) -> str | None:
        interpreter = self._project.python()
        owners = _owners(interpreter, context.world)
        if [str(owner) for owner in owners] != [result.distribution]:
            now = " and ".join(map(str, owners)) or "no TensorFlow"
            return f"{now} is installed, in place of {result.distribution}"
        if self._digest(owners[0]) != result.digest:
            return "the installed TensorFlow was altered or replaced"
        unmet = pip.unmet(result.requirements, pip.distributions(interpreter, context.world))
        return unmet or self._pins.drift(self._pins.tensorflow())

    def run(self, job: Job) -> Outcome[Install]:
        interpreter = self._project.python()
        installer = Pip(interpreter.executable, self._project.root, job)
        is_ours = bool(self._project.own_venv)
        if venv := self._project.own_venv:
            pip.discard_half_done(interpreter, venv.gate)
        with job.scratch() as scratch:
            wheel = self._obtain(installer, scratch)
            caps = versions.dependency_caps(wheel.name.split("-")[1])
            requirements = _requirements(wheel) + caps
            was_empty = not any((d / "tensorflow").exists() for d in interpreter.site_dirs)
            # First, so that a conflict or a failed download costs nobody their TensorFlow.
            beside = [*caps, *self._environment.requirements(), *self._pins.packages()]
            installer.install(f"{wheel}{self._extras}", *beside)
            owners = self._owners_now()
            if not was_empty or len(owners) != 1:
                # pip skips a wheel whose version is installed, and writes over a rival's files.
                if owners:
                    installer.uninstall(owner.name for owner in owners)
                if is_ours:
                    files.remove(interpreter.purelib / "tensorflow")
                installer.install("--no-deps", "--ignore-installed", wheel)
                owners = self._owners_now()
        if len(owners) != 1:
            message = f"After the install, {len(owners)} distributions own tensorflow/."
            raise Failure.of(Code.TENSORFLOW_BROKEN, message, "Use a venv of opbuild's own.")
        return Outcome(Install(str(owners[0]), self._digest(owners[0]), tuple(requirements)))

    def _obtain(self, installer: Pip, scratch: Path) -> Path:
        if self.wheel:
            if self._project.world.digest(self.wheel.path) != self.wheel.result.digest:
                message = "TensorFlow must be installed again, but its wheel is gone or altered."
                raise Failure.of(Code.TENSORFLOW_STALE, message, "Run `opbuild all`.")
            return self.wheel.path
        requirement, *_ = *self._pins.tensorflow(), self._package
        wheel = self.local_wheel() or installer.download(requirement, scratch)
        if not _is_tensorflow(wheel):
            message = f"{self._package} is not a wheel that holds tensorflow/."
            raise self._project.invalid("tensorflow.package", message)
        return wheel

    def local_wheel(self) -> Path | None:
        is_path = self._package.endswith(".whl") and "://" not in self._package
        return self._project.path(self._package) if is_path else None

    def _owners_now(self) -> list[Distribution]:
        return _owners(python.inspect(self._project.python().executable), self._project.world)

    def _digest(self, owner: Distribution) -> str:
        return self._project.installed_digest(owner.metadata.parent / "tensorflow")


def _owners(interpreter: Interpreter, world: World) -> list[Distribution]:
    """The owners of the first tensorflow/ among the environment's own folders."""
    present = pip.distributions(interpreter, world)
    found = (pip.owners(present, folder / "tensorflow") for folder in interpreter.site_dirs)
    return next(filter(None, found), [])


def _split_extras(package: str) -> tuple[str, str]:
    match = re.fullmatch(r"([\w.-]+|.*\.whl)(\[[\w, .-]*\])(.*)", package.strip())
    return (match[1] + match[3], match[2]) if match else (package.strip(), "")


def _is_tensorflow(wheel: Path) -> bool:
    if not zipfile.is_zipfile(wheel) or wheel.name.count("-") < 4:
        return False
    with zipfile.ZipFile(wheel) as archive:
        return any(name.endswith("tensorflow/__init__.py") for name in archive.namelist())


def _requirements(wheel: Path) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        names = (n for n in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", n))
        text = "".join(archive.read(name).decode(errors="replace") for name in names)
    return re.findall(r"^Requires-Dist: ([^;\r\n]+?)\s*$", text, re.MULTILINE)
