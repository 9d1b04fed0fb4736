"""`install`: install a TensorFlow wheel, and remove any other TensorFlow from the environment."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from opbuild.config.load import ConfigOrigin
from opbuild.config.schema import CudaTable
from opbuild.engine.api import Context, Job, Key, Node, Outcome, Step, World
from opbuild.model import Code, Failure
from opbuild.steps.tensorflow.bytecode import Bytecode
from opbuild.steps.tensorflow.environment import EnvironmentStep, Fetched
from opbuild.steps.tensorflow.install_target import InstallTarget
from opbuild.steps.tensorflow.wheel import Wheel
from opbuild.tools.python import pip, wheelfile
from opbuild.tools.python.pip import Distribution, Pip
from opbuild.tools.python.uv import Uv


@dataclass(frozen=True)
class Install:
    """The TensorFlow distribution that was installed."""

    distribution: str
    digest: str
    requirements: tuple[str, ...]
    fetched: Fetched = field(default_factory=dict)


class InstallStep(Step[Install]):
    """Base class for installing TensorFlow, from a package or from a wheel built from source."""

    result_type = Install
    atomic = False

    def __init__(
        self, target: InstallTarget, environment: EnvironmentStep, needs: Sequence[Node[Any]] = ()
    ) -> None:
        super().__init__("install", [environment, *needs])
        self._target = target
        self._python = target.python
        self._pins = target.pins
        self._downloads = target.downloads
        self._package, self._package_extras = pip.split_extras(target.downloads.package or "")
        self._environment = environment
        self._bytecode = Bytecode(target)

    def key(self, context: Context) -> Key:
        key = Key()
        key.add("environment", self._python.current().purelib, label="the environment")
        return key

    def drift(self, context: Context, result: Install) -> str | None:
        owners = self._owners()
        if [str(owner) for owner in owners] != [result.distribution]:
            now = " and ".join(map(str, owners)) or "no TensorFlow"
            return f"{now} is installed instead of {result.distribution}"
        if self._digest(owners[0]) != result.digest:
            return "the installed TensorFlow was altered or replaced"
        if not self._fetched(context.world).items() <= result.fetched.items():
            return "`fetch` downloaded a different file for the package's URL"
        unmet = self._python.unmet(result.requirements)
        return unmet or self._pins.drift(self._pins.tensorflow(owners[0].name))

    def run(self, job: Job) -> Outcome[Install]:
        installer = self._bytecode.installer(job)
        if venv := self._python.own_venv:
            pip.remove_partial_installs(self._python.current(), venv.gate)
        with job.scratch() as scratch:
            wheel = self._obtain(installer, scratch)
            requirements = tuple(wheelfile.requirements(wheel))
            self._install(installer, wheel)
        owners = self._owners()
        if len(owners) != 1:
            message = f"After the install, {len(owners)} pip packages claim the tensorflow/ folder."
            raise Failure.of(
                Code.TENSORFLOW_BROKEN, message, "Unset tensorflow.venv to use opbuild's own venv."
            )
        with ThreadPoolExecutor(1) as pool:  # Safe, because the digest ignores bytecode.
            digest = pool.submit(self._digest, owners[0])
            self._bytecode.write_after_pip(job)
        fetched = self._fetched(job.world)
        return Outcome(Install(str(owners[0]), digest.result(), requirements, fetched))

    def _fetched(self, world: World) -> Fetched:
        return self._downloads.fetched_digests([self._package], world)

    @abstractmethod
    def _obtain(self, installer: Pip, scratch: Path) -> Path:
        """Return the TensorFlow wheel to install."""

    def _extras(self) -> str:
        """Return the extras to install with TensorFlow, such as "[and-cuda]"."""
        return self._package_extras

    def _install(self, installer: Pip, wheel: Path) -> None:
        others = [*self._environment.requirements(), *self._pins.packages()]
        wanted = [f"{wheel}{self._extras()}", *others]
        if self._has_tensorflow(installer.job.world):
            # Install before uninstalling: a conflict or failed download keeps the old TensorFlow.
            installer.install(*wanted)
        else:
            with self._unpacked(installer, wheel):
                installer.install(*wanted)  # pip resolves as usual, and skips what uv installed.
            if len(self._owners()) == 1:
                return
        # Another TensorFlow was already installed, or a requirement pulled one in. Remove it: pip
        # skips a wheel whose version is installed, and overwrites another distribution's files.
        self._remove_tensorflow(installer)
        with self._unpacked(installer, wheel) as is_unpacked:
            if not is_unpacked:
                installer.install("--no-deps", "--ignore-installed", wheel)

    @contextmanager
    def _unpacked(self, installer: Pip, wheel: Path) -> Iterator[bool]:
        """Yield whether uv installed TensorFlow. If the `with` block fails, uninstall it."""
        uv = Uv.find(self._python.own_venv, self._python.base, installer.job)
        if not uv:
            yield False
            return
        with uv.unpacked(wheel) as is_unpacked:
            if not is_unpacked:
                pip.remove_partial_installs(self._python.current(), uv.venv.gate)
                self._remove_tensorflow(installer)
            try:
                yield is_unpacked
            except Failure:
                self._remove_tensorflow(installer)
                raise

    def _remove_tensorflow(self, installer: Pip) -> None:
        if owners := self._owners():
            installer.uninstall(owner.name for owner in owners)
        if venv := self._python.own_venv:
            venv.gate.remove(self._python.current().purelib / "tensorflow")
        installer.job.world.invalidate()

    def _has_tensorflow(self, world: World) -> bool:
        """Return whether the environment has TensorFlow's files or pip's metadata for them."""
        folders = [site / "tensorflow" for site in self._python.current().site_dirs]
        return any(map(world.exists, folders)) or bool(self._owners())

    def _owners(self) -> list[Distribution]:
        """Return the pip packages that installed the first tensorflow/ in site-packages."""
        for site in self._python.current().site_dirs:
            if owners := self._python.owners(site / "tensorflow"):
                return owners
        return []

    def _digest(self, owner: Distribution) -> str:
        return self._python.package_digest(owner.metadata.parent / "tensorflow")


class InstallPackageStep(InstallStep):
    """Installs `tensorflow.package`."""

    def __init__(
        self, target: InstallTarget, environment: EnvironmentStep, origin: ConfigOrigin
    ) -> None:
        super().__init__(target, environment)
        self._origin = origin
        self.local_wheel: Path | None = None
        if path := pip.local_archive(self._package):
            self.local_wheel = target.layout.path(path)

    def key(self, context: Context) -> Key:
        key = super().key(context)
        key.add("tensorflow.package", self._package + self._package_extras)
        if self.local_wheel:
            key.add_files(context.world.files([self.local_wheel]))
        return key

    def _obtain(self, installer: Pip, scratch: Path) -> Path:
        wheel = self.local_wheel
        if not wheel:
            pinned = self._pins.tensorflow() or [self._package]
            wheel = installer.download(pinned[0], scratch)
        if not _contains_tensorflow(wheel) and (real := wheelfile.real_package(wheel)):
            wheel = installer.download(real, scratch / "real")
        if not _contains_tensorflow(wheel):
            message = f"{self._package} is not a wheel that contains tensorflow/."
            raise Failure(self._origin.problem(["tensorflow", "package"], message))
        return wheel


class InstallWheelStep(InstallStep):
    """Installs the TensorFlow wheel that was built from the tree."""

    def __init__(
        self,
        target: InstallTarget,
        environment: EnvironmentStep,
        wheel: Node[Wheel],
        cuda: CudaTable,
    ) -> None:
        super().__init__(target, environment, [wheel])
        self._wheel = wheel
        self._cuda = cuda

    def key(self, context: Context) -> Key:
        key = super().key(context)
        key.add("wheel", context.result(self._wheel).digest, label="the wheel")
        key.add("extras", self._extras() or None, label="the wheel's extras")
        return key

    def run(self, job: Job) -> Outcome[Install]:
        with self._target.recording_numpy_change(job):
            return super().run(job)

    def _extras(self) -> str:
        """If the tree downloads CUDA, its wheel lacks CUDA's libraries. This extra adds them."""
        if self._cuda.enabled and self._downloads.tree and self._downloads.tree.has_hermetic_cuda:
            return "[and-cuda]"
        return ""

    def _obtain(self, installer: Pip, scratch: Path) -> Path:
        built = installer.job.result(self._wheel)
        path = self._target.layout.wheels_dir / built.file_name
        if installer.job.world.digest(path) != built.digest:
            message = "TensorFlow must be installed again, but its wheel is gone or altered."
            raise Failure.of(Code.TENSORFLOW_STALE, message, "Run `opbuild all`.")
        return path


def _contains_tensorflow(wheel: Path) -> bool:
    return any(name.endswith("tensorflow/__init__.py") for name in wheelfile.contents(wheel))
