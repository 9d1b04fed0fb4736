"""Where pip gets its packages: from the network, or from the wheels that `fetch` downloaded."""

import platform
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine.api import Job, Run, World, digest_of
from opbuild.model import Interpreter
from opbuild.project.layout import Layout
from opbuild.project.python import TargetPython
from opbuild.tf.tree import SourceTree
from opbuild.tools import places
from opbuild.tools.python import interpreter
from opbuild.tools.python.pip import Pip, is_remote_url
from opbuild.tools.python.wheelhouse import OfflinePip, Wheelhouse, offline_variables


@dataclass(frozen=True)
class Downloads:
    layout: Layout
    package: str | None
    python: TargetPython
    tree: SourceTree | None
    is_offline: bool

    @property
    def wheelhouse(self) -> Wheelhouse:
        """The downloaded wheels. Projects with the same TensorFlow and Python share them."""
        tensorflow = self.tree.version if self.tree else self.package
        name = digest_of([tensorflow, self.python.planned().short_version, platform.machine()])
        shared = places.downloads_dir(self.layout.cache_dir) / "wheels"
        return Wheelhouse(shared / name, self.layout.own_wheelhouse_dir / name)

    def fetched_digests(self, requirements: Iterable[str], world: World) -> dict[str, str]:
        """Map the hash of each URL requirement to a hash of the wheels that `fetch` got for it."""
        found = {}
        for address in filter(is_remote_url, requirements):
            world.files(self.wheelhouse.listings_of(address))
            if wheels := self.wheelhouse.wheels_from(address):
                found[digest_of(address)] = digest_of(list(map(world.digest, wheels)))
        return found

    def pip(self, job: Job) -> Pip:
        """Return the target Python's pip, set to use only fetched wheels if the run is offline."""
        if self.is_offline:
            return self.offline_pip(job)
        return Pip(self.python.executable, self.layout.root, job, wheel=self._pip_wheel(job.run))

    def offline_pip(self, job: Job) -> Pip:
        python, wheel = self.python.executable, self._pip_wheel(job.run)
        return OfflinePip(python, self.layout.root, job, wheel=wheel, wheelhouse=self.wheelhouse)

    def overlay_variables(self, python: Interpreter, run: Run) -> dict[str, str]:
        """Return the environment variables that pip needs in a venv layered on top of `python`."""
        wheel = None
        if not any(site.joinpath("pip").is_dir() for site in python.site_dirs):
            wheel = next(iter(interpreter.seed_wheels(python.executable, run)), None)
        variables = {"PYTHONPATH": str(wheel)} if wheel else {}
        if self.is_offline:
            variables |= offline_variables(python.executable, wheel, self.wheelhouse)
        return variables

    def _pip_wheel(self, run: Run) -> Path | None:
        """Return Python's bundled pip wheel if the user's venv has no pip, as with `uv venv`."""
        if self.python.own_venv or self.python.version_of("pip"):
            return None
        return next(iter(interpreter.seed_wheels(self.python.executable, run)), None)
