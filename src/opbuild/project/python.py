"""The target Python: the interpreter that has TensorFlow installed and loads the ops."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from opbuild.config.schema import TensorFlowTable
from opbuild.engine.api import Command, Folder, World
from opbuild.model import Interpreter, profile
from opbuild.project.layout import Layout
from opbuild.project.packaging import OwnPackages
from opbuild.tools.python import interpreter, pip, startup
from opbuild.tools.python.pip import Distribution
from opbuild.tools.python.venv import Venv


class TargetPython:
    def __init__(
        self, table: TensorFlowTable, layout: Layout, world: World, modules: Sequence[str] = ()
    ) -> None:
        """`modules` are the ops' dotted module names, which are inside the user's packages."""
        self.is_managed = bool(table.source or table.package)
        """True if opbuild installs TensorFlow; False if it uses an existing installation."""
        self.is_configured = bool(table.python)
        self.venv = Venv(layout.venv_dir, world) if layout.venv_dir else None
        self.own_packages = OwnPackages(layout.root, world)
        self._modules = modules
        self._configured = table.python
        self._module_dir = layout.module_dir
        self._profile = layout.profile
        self._world = world

    @property
    def own_venv(self) -> Venv | None:
        """The venv if opbuild created it or will create it, or else None."""
        if self.venv and not self.venv.is_foreign:
            return self.venv
        return None

    @cached_property
    def base(self) -> Interpreter:
        """The interpreter that the config names. The venv is created from this interpreter."""
        return interpreter.inspect(interpreter.find(self._configured, self._world), self._world)

    @property
    def executable(self) -> Path:
        if self.venv:
            return self.venv.python
        return self.base.executable

    @property
    def prefix(self) -> Path:
        """The venv or installation folder of this Python, found without starting a process."""
        if self.venv:
            return self.venv.folder
        return interpreter.find(self._configured, self._world).parents[1]

    @property
    def environment(self) -> Path:
        """A path that identifies the set of installed packages: the venv, or the interpreter."""
        prefix = self.prefix
        if self.venv or self._world.exists(prefix / "pyvenv.cfg"):
            return self._world.resolve(prefix)
        return self._world.resolve(interpreter.find(self._configured, self._world))

    def current(self) -> Interpreter:
        """Describe the target Python as it is now."""
        if not self.is_managed:
            return self.base
        return self._world.remember(self, lambda: interpreter.inspect(self.executable, self._world))

    def planned(self) -> Interpreter:
        """Describe the target Python as it will be after its venv is created."""
        venv = self.own_venv
        if not venv or venv.was_made_from(self.base):
            return self.current()
        purelib = venv.folder / f"lib/python{self.base.short_version}/site-packages"
        return replace(self.base, executable=venv.python, purelib=purelib)

    def packages(self) -> list[Distribution]:
        """Return the installed distributions, in the order of the import path."""
        return pip.distributions(self.current(), self._world)

    def unmet(self, requirements: Sequence[str]) -> str | None:
        """Describe the first requirement that the installed packages do not meet, if any."""
        return pip.unmet(requirements, self.packages(), self.current()) if requirements else None

    def owners(self, folder: Path) -> list[Distribution]:
        """Return the installed distributions whose RECORD lists the package in `folder`."""
        return pip.owners(self.current(), folder, self._world)

    def version_of(self, package: str) -> str | None:
        return next((found.version for found in self.packages() if found.name == package), None)

    def package_digest(self, folder: Path) -> str:
        """Hash an installed package's files, since a rebuilt TensorFlow has the same version."""
        return self._world.folder_digest(Folder(str(folder), skip_names="__pycache__"))

    def command(self, argv: Sequence[str], cwd: Path | None = None) -> Command:
        """Return a command with this Python on PATH, and the project's modules on PYTHONPATH."""
        search_path = filter(None, [str(self.executable.parent), self._world.variable("PATH")])
        env: dict[str, str | None] = {"PATH": os.pathsep.join(search_path)}
        if self._modules:
            env[profile.VARIABLE] = self._profile.value
        prefix = self.executable.parents[1]
        if self._world.exists(prefix / "pyvenv.cfg"):
            env["VIRTUAL_ENV"] = str(prefix)
            env["PYTHONHOME"] = None
        program = self.executable if argv[0] in ("python", "python3") else argv[0]
        command = Command([program, *argv[1:]], cwd, env)
        folders = self._world.remember((self, "import path"), self.import_path)
        return startup.with_import_path(command, folders, self._world)

    def import_path(self) -> list[Path]:
        """Return the folders to add to a command's PYTHONPATH."""
        folders = [self._module_dir, *filter(None, map(self.own_packages.folder_of, self._modules))]
        # After `module` changes from "a" to "a.b", the earlier a.py must not hide the package.
        hiding = [self._module_dir / f"{name.partition('.')[0]}.py" for name in self._modules]
        if any(map(self._world.is_file, hiding)):
            folders.append(folders.pop(0))
        folders += self.own_packages.importable_folders(self.current)
        return list(dict.fromkeys(folders))
