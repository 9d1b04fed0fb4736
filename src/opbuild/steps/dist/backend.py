"""`dist:backend`: a virtual environment for the project's build backend, without TensorFlow."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path

from opbuild.engine.api import Context, Job, Key, Outcome, Step
from opbuild.model import Failure
from opbuild.project.layout import Layout
from opbuild.tools.python import interpreter
from opbuild.tools.python.build_backend import BuildBackend, BuildSystem
from opbuild.tools.python.pip import Pip
from opbuild.tools.python.venv import Venv
from opbuild.tools.python.wheelhouse import OfflinePip, Wheelhouse


class BackendStep(Step[None]):
    """Makes the venv with opbuild's own Python. The venv is kept, so later runs work offline."""

    atomic = False

    def __init__(
        self, system: BuildSystem, layout: Layout, *, is_offline: bool, is_required: bool = True
    ) -> None:
        super().__init__("dist:backend")
        self._system = system
        self._folder = layout.dist_dir / "venv"
        self._layout = layout
        self._is_offline = is_offline
        self._is_required = is_required

    def backend(self, job: Job) -> BuildBackend:
        """Install any extra requirements that the build backend asks for. Return the backend."""
        venv = Venv(self._folder, job.world)
        backend = BuildBackend(self._system, venv.python, job)
        if more := backend.more_requirements():
            self._pip(venv, job).install("--", *more)
        return backend

    def key(self, context: Context) -> Key:
        key = Key()
        key.add("requires", shlex.join(self._system.requires), label="build-system.requires")
        return key

    def drift(self, context: Context, result: None) -> str | None:
        base = interpreter.inspect(Path(sys.executable), context.world)
        if Venv(self._folder, context.world).was_made_from(base):
            return None
        return "its venv is gone, or was made by a different Python"

    def run(self, job: Job) -> Outcome[None]:
        venv = Venv(self._folder, job.world)
        try:
            venv.create_empty(interpreter.inspect(Path(sys.executable), job.world), job.run)
            if self._system.requires:
                self._pip(venv, job).install("--", *self._system.requires)
            self.backend(job)
        except Failure as failure:
            if self._is_required:
                raise
            warnings = [replace(found.as_warning(), fix="") for found in failure.findings]
            return Outcome(None, findings=warnings, untrusted_reason="it could not be installed")
        return Outcome(None)

    def _pip(self, venv: Venv, job: Job) -> Pip:
        """Return a pip that runs from its wheel file, so pip is not installed in the venv."""
        wheel = next(iter(interpreter.seed_wheels(venv.python, job.run)), None)
        if not self._is_offline:
            return Pip(venv.python, self._layout.root, job, wheel=wheel)
        wheelhouse = Wheelhouse(self._layout.own_wheelhouse_dir, self._layout.own_wheelhouse_dir)
        return OfflinePip(venv.python, self._layout.root, job, wheel=wheel, wheelhouse=wheelhouse)
