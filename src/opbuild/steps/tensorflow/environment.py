"""`environment`: the venv, and what must be in it before TensorFlow is built or installed."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from opbuild.engine.context import Context
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.step import Step
from opbuild.engine.world import World
from opbuild.model.facts import Interpreter
from opbuild.project.downloads import Downloads
from opbuild.project.layout import Layout
from opbuild.project.pins import Pins
from opbuild.project.python import TargetPython
from opbuild.steps.tensorflow.bytecode import Bytecode
from opbuild.tf.tree import SourceTree
from opbuild.tools.python import pip
from opbuild.tools.python.pip import Pip
from opbuild.tools.python.uv import Uv
from opbuild.tools.python.venv import Venv, VenvUser

# The first pip that resolves conflicts, and that takes current manylinux wheels.
_PIP = "pip>=20.3"
# Only an old Python has an older one. This range ends in the last pip that runs on Python 3.6.
_PIP_UPGRADE = f"{_PIP},<22"
_UPGRADED_PIP = "pip==21.3.1"


class EnvironmentStep(Step[None]):
    atomic = False

    def __init__(
        self,
        layout: Layout,
        python: TargetPython,
        pins: Pins,
        downloads: Downloads,
        tree: SourceTree | None,
        requirements: Sequence[str],
    ) -> None:
        super().__init__("environment")
        self._layout = layout
        self._python = python
        self._pins = pins
        self._downloads = downloads
        self._tree = tree
        self._requirements = requirements
        self._bytecode = Bytecode(layout, python)
        self._user = VenvUser(layout.module_dir, layout.root)

    def requirements(self) -> list[str]:
        """Return what the tree's build needs, and what the config asks for."""
        if not self._tree:
            return list(self._requirements)
        for_build = self._tree.build_requirements(self._interpreter(), self._requirements)
        return [*for_build, *self._requirements]

    def pip_upgrade(self) -> list[str]:
        """Return the pip that was installed over the venv's first one, if one was."""
        if pip.unmet([_UPGRADED_PIP], self._python.packages()):
            return []
        return [_PIP_UPGRADE]

    def key(self, context: Context) -> Key:
        interpreter = self._interpreter()
        key = Key()
        key.add(
            "python",
            f"{interpreter.short_version} at {interpreter.base_executable}",
            label="Python",
        )
        key.add("venv", self._layout.venv_dir or interpreter.purelib, label="the venv")
        key.add("requirements", shlex.join(self.requirements()), label="the requirements")
        key.add_files(context.world.files(self._archives()))
        return key

    def drift(self, context: Context, result: None) -> str | None:
        venv = self._python.own_venv
        if venv and not venv.was_made_from(self._python.base):
            return f"{context.world.name(venv.folder)} is gone or damaged"
        if venv and not self._imports_our_modules(venv, context.world):
            return "the venv no longer finds the ops' modules"
        unmet = pip.unmet(self.requirements(), self._python.packages())
        return unmet or self._pins.drift(self._pins.packages())

    def run(self, job: Job) -> Outcome[None]:
        installer = self._bytecode.take_over_from(self._downloads.pip(job))
        if venv := self._python.own_venv:
            self._prepare(venv, installer, job)
        if wanted := [*self.requirements(), *self._pins.packages()]:
            installer.install(*wanted)
        if archives := self._archives():  # pip skips one whose version is installed.
            installer.install("--no-deps", "--force-reinstall", *archives)
        self._bytecode.write_after_pip(job)
        return Outcome(None)

    def _prepare(self, venv: Venv, installer: Pip, job: Job) -> None:
        """Make opbuild's own venv, or mend what a killed run has left in it."""
        if not venv.was_made_from(self._python.base):
            job.progress("making the venv")
            uv = Uv.find(venv, self._python.base, job)
            venv.create(self._python.base, job.run, uv.add_pip if uv else None)
            self._bytecode.write(job)  # For pip itself, which starts slowly without.
        pip.discard_half_done(self._python.current(), venv.gate)
        venv.set_users([self._user, *venv.other_users(self._layout.root)])
        if pip.unmet([_PIP], self._python.packages()):
            installer.install(_PIP_UPGRADE)

    def _imports_our_modules(self, venv: Venv, world: World) -> bool:
        """Return whether the venv has our modules' folder, with no other project's hiding one."""
        ours = set(world.glob("*.py", self._layout.module_dir))
        for user in venv.users():
            if user.module_dir == self._layout.module_dir:
                return True
            if any(world.exists(user.module_dir / module.name) for module in ours):
                return False
        return False

    def _archives(self) -> list[Path]:
        """Return the wheels and source archives on this machine that the requirements name."""
        names = [pip.local_archive(requirement) for requirement in self._requirements]
        return [self._layout.path(name) for name in names if name]

    def _interpreter(self) -> Interpreter:
        """Return a Python of the right version, even before the venv is made."""
        if self._python.own_venv:
            return self._python.base
        return self._python.current()
