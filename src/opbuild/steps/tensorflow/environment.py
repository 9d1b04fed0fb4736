"""`environment`: the venv, and what must be in it before TensorFlow is built or installed."""

import shlex
from pathlib import Path

from opbuild.engine.api import Context, Folder, Job, Key, Outcome, Step, World
from opbuild.model import Interpreter
from opbuild.steps.tensorflow.bytecode import Bytecode
from opbuild.steps.tensorflow.install_target import InstallTarget
from opbuild.steps.toolchain.source import SourceStep
from opbuild.tools.python import pip
from opbuild.tools.python.pip import Pip
from opbuild.tools.python.uv import Uv
from opbuild.tools.python.venv import Venv, VenvUser

# The first pip that resolves conflicts, and that takes current manylinux wheels.
_PIP = "pip>=20.3"
# Only an old Python has an older one. This range ends in the last pip that runs on Python 3.6.
_PIP_UPGRADE = f"{_PIP},<22"
_UPGRADED_PIP = "pip==21.3.1"
# What a build of a folder leaves in it, or what is no part of its package.
_NOT_SOURCES = r"\..*|__pycache__|.*\.egg-info|opbuild\.lock"

Fetched = dict[str, str]
"""What `fetch` had kept for the requirements' URLs when they were installed."""


class EnvironmentStep(Step[Fetched]):
    result_type = Fetched
    atomic = False

    def __init__(self, target: InstallTarget, source: SourceStep | None) -> None:
        super().__init__("environment", [source])
        self._layout = target.layout
        self._python = target.python
        self._pins = target.pins
        self._downloads = target.downloads
        self._tree = target.pins.tree
        self._requirements = target.pins.table.requirements
        self._bytecode = Bytecode(target.layout, target.python)
        self._user = VenvUser(target.layout.module_dir, target.layout.root)

    def requirements(self) -> list[str]:
        """Return what the tree's build needs, and what the config asks for."""
        if not self._tree:
            return list(self._requirements)
        for_build = self._tree.build_requirements(self._interpreter(), self._requirements)
        return [*for_build, *self._requirements]

    def pip_upgrade(self) -> list[str]:
        """Return the pip that was installed over the venv's first one, if one was."""
        if self._python.unmet([_UPGRADED_PIP]):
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
        made = context.state.gate.made
        for number, path in enumerate(self._local()):
            if not context.world.is_folder(path):
                key.add_files(context.world.files([path]))
                continue
            outputs = [
                each for each in (*self._layout.configured_dirs, *made) if path in each.parents
            ]
            skipped = sorted({"build", "dist", *(str(each.relative_to(path)) for each in outputs)})
            name = context.world.name(path)
            folder = Folder(name, _NOT_SOURCES, tuple(skipped), skip_marker="pyvenv.cfg")
            key.add(f"folder {number}", context.world.folder_digest(folder), f"the folder {name}")
        return key

    def drift(self, context: Context, result: Fetched) -> str | None:
        venv = self._python.own_venv
        if venv and not venv.was_made_from(self._python.base):
            return f"{context.world.name(venv.folder)} is gone or damaged"
        if venv and not self._imports_our_modules(venv, context.world):
            return "the venv no longer finds the ops' modules"
        if not self._fetched(context.world).items() <= result.items():
            return "`fetch` has brought another file for a requirement's URL"
        unmet = self._python.unmet(self.requirements())
        return unmet or self._pins.drift(self._pins.packages())

    def run(self, job: Job) -> Outcome[Fetched]:
        installer = self._bytecode.take_over_from(self._downloads.pip(job))
        if venv := self._python.own_venv:
            self._prepare(venv, installer, job)
        if wanted := [*self.requirements(), *self._pins.packages()]:
            installer.install(*wanted)
        # pip skips an archive or a URL whose version is installed. It builds a folder each time.
        again = [str(path) for path in self._local() if not job.world.is_folder(path)]
        again += filter(self._downloads.wheelhouse.wheels_from, self._requirements)
        if again:
            installer.install("--no-deps", "--force-reinstall", "--no-cache-dir", *again)
        self._bytecode.write_after_pip(job)
        return Outcome(self._fetched(job.world))

    def _prepare(self, venv: Venv, installer: Pip, job: Job) -> None:
        """Make opbuild's own venv, or mend what a killed run has left in it."""
        if not venv.was_made_from(self._python.base):
            job.progress("making the venv")
            uv = Uv.find(venv, self._python.base, job)
            venv.create(self._python.base, job.run, uv.add_pip if uv else None)
            self._bytecode.write(job)  # For pip itself, which starts slowly without.
        pip.discard_half_done(self._python.current(), venv.gate)
        venv.set_users([self._user, *venv.other_users(self._layout.root)])
        if self._python.unmet([_PIP]):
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

    def _local(self) -> list[Path]:
        """Return the wheels, archives and folders on this machine that the requirements name."""
        names = [pip.local_path(requirement) for requirement in self._requirements]
        return [self._layout.path(name) for name in names if name]

    def _fetched(self, world: World) -> Fetched:
        return self._downloads.fetched_digests(self._requirements, world)

    def _interpreter(self) -> Interpreter:
        """Return a Python of the right version, even before the venv is made."""
        if self._python.own_venv:
            return self._python.base
        return self._python.current()
