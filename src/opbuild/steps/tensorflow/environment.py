"""`environment`: create the venv, and install what is needed to build or install TensorFlow."""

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

# The first pip that resolves conflicts, and that accepts current manylinux wheels.
_PIP = "pip>=20.3"
# Only old Pythons come with an older pip. This range ends at the last pip that runs on Python 3.6.
_PIP_UPGRADE = f"{_PIP},<22"
_UPGRADED_PIP = "pip==21.3.1"
# Files in a local package's folder that are build outputs, or are not part of the package.
_NOT_SOURCES = r"\..*|__pycache__|.*\.egg-info|opbuild\.lock"

Fetched = dict[str, str]
"""The digest of the file that `fetch` downloaded for each URL requirement, at install time."""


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
        self._bytecode = Bytecode(target)
        self._user = VenvUser(target.layout.module_dir, target.layout.root)

    def requirements(self) -> list[str]:
        """Return the packages needed to build TensorFlow, plus tensorflow.requirements."""
        if not self._tree:
            return list(self._requirements)
        for_build = self._tree.build_requirements(self._interpreter(), self._requirements)
        return [*for_build, *self._requirements]

    def pip_upgrade(self) -> list[str]:
        """Return the requirement that upgraded the venv's pip, or [] if pip was not upgraded."""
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
        for number, path in enumerate(self._local_paths()):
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
            return "`fetch` downloaded a different file for a requirement's URL"
        unmet = self._python.unmet(self.requirements())
        return unmet or self._pins.drift(self._pins.packages())

    def run(self, job: Job) -> Outcome[Fetched]:
        installer = self._bytecode.installer(job)
        if venv := self._python.own_venv:
            self._prepare(venv, installer, job)
        if wanted := [*self.requirements(), *self._pins.packages()]:
            installer.install(*wanted)
        # pip skips an archive or URL if that version is installed, but always rebuilds a folder.
        reinstall = [str(path) for path in self._local_paths() if not job.world.is_folder(path)]
        reinstall += filter(self._downloads.wheelhouse.wheels_from, self._requirements)
        if reinstall:
            installer.install("--no-deps", "--force-reinstall", "--no-cache-dir", *reinstall)
        self._bytecode.write_after_pip(job)
        return Outcome(self._fetched(job.world))

    def _prepare(self, venv: Venv, installer: Pip, job: Job) -> None:
        """Create opbuild's own venv, or repair the damage that a killed run left in the venv."""
        if not venv.was_made_from(self._python.base):
            job.progress("making the venv")
            uv = Uv.find(venv, self._python.base, job)
            venv.create(self._python.base, job.run, uv.add_pip if uv else None)
            self._bytecode.write(job)  # pip itself starts slowly without bytecode.
        pip.remove_partial_installs(self._python.current(), venv.gate)
        venv.set_users([self._user, *venv.other_users(self._layout.root)])
        if self._python.unmet([_PIP]):
            installer.install(_PIP_UPGRADE)

    def _imports_our_modules(self, venv: Venv, world: World) -> bool:
        """Return whether the venv finds this project's op modules before any other project's."""
        ours = set(world.glob("*.py", self._layout.module_dir))
        for user in venv.users():
            if user.module_dir == self._layout.module_dir:
                return True
            if any(world.exists(user.module_dir / module.name) for module in ours):
                return False
        return False

    def _local_paths(self) -> list[Path]:
        """Return the local wheels, archives and folders that the requirements name."""
        names = [pip.local_path(requirement) for requirement in self._requirements]
        return [self._layout.path(name) for name in names if name]

    def _fetched(self, world: World) -> Fetched:
        return self._downloads.fetched_digests(self._requirements, world)

    def _interpreter(self) -> Interpreter:
        """Return a Python with the target's version. This works before the venv exists."""
        if self._python.own_venv:
            return self._python.base
        return self._python.current()
