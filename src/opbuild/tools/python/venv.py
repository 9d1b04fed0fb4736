"""Creating and removing virtual environments, and tracking which projects use each one."""

import ast
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine import disk
from opbuild.engine.api import Command, Gate, Run, World
from opbuild.model import Code, Failure, Interpreter, tail
from opbuild.tools.python import pip

ENVIRONMENT_MARKERS = frozenset({"pyvenv.cfg", "conda-meta"})
"""A folder that contains one of these names is a venv or a conda environment."""

# The files that `python -m venv` and uv create, relative to the venv.
_STANDARD = re.compile(
    r"pyvenv\.cfg|\.gitignore|\.lock|lib64|lib/python3\.\d+t?|include/site|bin/__pycache__"
    r"|bin/(activate(\.csh|\.fish)?|Activate\.ps1|(python|pip)(3(\.\d+t?)?)?|\U0001d70bthon)"
)


@dataclass(frozen=True)
class VenvUser:
    """A project that uses a venv. Each such project has one line in the venv's opbuild.pth."""

    module_dir: Path
    root: Path

    @classmethod
    def parse(cls, line: str) -> "VenvUser":
        paths = []
        for statement in ast.parse(line).body:
            constants = [node for node in ast.walk(statement) if isinstance(node, ast.Constant)]
            paths += [Path(str(constant.value)) for constant in constants]
        module_dir, root = paths
        return cls(module_dir, root)

    @property
    def line(self) -> str:
        module_dir, root = str(self.module_dir), str(self.root)
        return f"import sys; sys.path.append({module_dir!a}); project = {root!a}\n"


@dataclass(frozen=True)
class Venv:
    folder: Path
    world: World

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    @property
    def site(self) -> Path:
        """The venv's site-packages folder."""
        return self._sites()[0]

    @property
    def exists(self) -> bool:
        return self.world.exists(self.python)

    @property
    def is_ours(self) -> bool:
        return self.world.is_file(self._marker_file)

    @property
    def is_foreign(self) -> bool:
        """Whether this path is a file or a non-empty folder that opbuild did not create."""
        if self.is_ours:
            return False
        return self.world.is_file(self.folder) or bool(self.world.listing(self.folder))

    @property
    def gate(self) -> Gate:
        """A gate for writing in the venv's `lib`. It replaces files only in opbuild's venvs."""
        if self.is_ours:
            return Gate(list(self.folder.glob("lib/python3*")))
        return Gate()

    def was_made_from(self, base: Interpreter) -> bool:
        return self.world.text(self._marker_file) == self._origin(base) and self.exists

    def create(self, base: Interpreter, run: Run, add_pip: Callable[[], bool] | None) -> None:
        """Create the venv, replacing any venv that opbuild created here before.

        `add_pip` installs pip faster than ensurepip does. If it returns False, ensurepip is used.
        """
        self._remove_contents()
        disk.write(self._marker_file, "")
        if add_pip:
            self._run_venv_module(base, run, "--without-pip")
        if not (add_pip and add_pip()):
            self._remove_contents()
            self._run_venv_module(base, run)
        disk.write(self._marker_file, self._origin(base))
        self.world.invalidate()

    def create_empty(self, base: Interpreter, run: Run) -> None:
        """Create the venv with no packages, not even pip."""
        self.create(base, run, add_pip=lambda: True)

    def remove(self) -> None:
        """Remove a venv that opbuild created. Keep any unrelated files in its folder."""
        self._remove_contents()
        disk.remove(self._marker_file)
        disk.remove_if_empty(self.folder)

    def append_import_path(self, site_dirs: Sequence[Path]) -> None:
        """Append folders to the venv's import path, without processing their .pth files."""
        line = f"import sys; sys.path += {list(map(str, site_dirs))!a}\n"
        self._write_in_site("outer-packages.pth", line)

    def extend(self, python: Interpreter) -> None:
        """Append another Python's packages to the import path, and process their .pth files."""
        folders = list(map(str, python.site_dirs))
        line = f"import site; list(map(site.addsitedir, {folders!a}))\n"
        self._write_in_site("outer-packages.pth", line)

    def count_as_installed(self, name: str, version: str) -> None:
        """Write fake metadata, so that pip treats a package as already installed."""
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        self._write_in_site(f"{name}-{version.replace('-', '')}.dist-info/METADATA", metadata)

    def users(self) -> list[VenvUser]:
        """Return the projects whose modules are on the venv's import path, in import order."""
        found = []
        for path_file in self._path_files():
            for line in self.world.text(path_file).splitlines():
                with suppress(ValueError, SyntaxError):
                    found.append(VenvUser.parse(line))
        return found

    def other_users(self, root: Path) -> list[VenvUser]:
        """Return the other projects that use the venv, and that still exist."""
        if str(self.folder) not in self.world.text(self._marker_file).splitlines():
            return []  # This venv is a copy. The listed projects use the original.
        return [user for user in self.users() if user.root != root and user.root.is_dir()]

    def set_users(self, users: Sequence[VenvUser]) -> None:
        """Make these projects' modules importable without `opbuild run`, as in a notebook."""
        self._write_in_site("opbuild.pth", "".join(user.line for user in users))
        self.world.invalidate(self._path_files())

    @property
    def _marker_file(self) -> Path:
        return self.folder / ".made-by-opbuild"

    def _origin(self, base: Interpreter) -> str:
        # A venv's scripts contain its path, so a venv that was moved must be created again.
        return f"{base.base_executable}\n{base.short_version}\n{self.folder}\n"

    def _run_venv_module(self, base: Interpreter, run: Run, *options: str) -> None:
        done = run(Command([base.base_executable, "-I", "-m", "venv", *options, self.folder]))
        self.world.invalidate()
        if not done.ok:
            fix = "Install this Python's venv module, or set venv = false."
            if hint := re.search(r"apt(-get)? install \S+", done.output):
                fix = f"Run `{hint[0]}`."
            message = f"{base.executable} could not make a venv in {self.folder}."
            raise Failure.of(Code.TOOL_MISSING, message, fix, tail(done.output))

    def _sites(self) -> list[Path]:
        return self.world.glob("lib/python3*/site-packages", self.folder)

    def _write_in_site(self, name: str, text: str) -> None:
        for site in self._sites():
            self.gate.write(site / name, text)

    def _path_files(self) -> list[Path]:
        return [site / "opbuild.pth" for site in self._sites()]

    def _remove_contents(self) -> None:
        """Remove what `python -m venv` and pip have put here."""
        if not self.is_ours:
            return
        made = list(self._installed_outside_site())
        for path in (*self.folder.glob("*"), *self.folder.glob("*/*")):
            if _STANDARD.fullmatch(str(path.relative_to(self.folder))):
                made.append(path)
        for path in made:
            disk.remove(path)
        for parent, subfolders, _ in os.walk(self.folder, topdown=False):
            for name in subfolders:
                disk.remove_if_empty(Path(parent, name))

    def _installed_outside_site(self) -> Iterator[Path]:
        """Yield the scripts and data files that pip installed outside site-packages."""
        for site in self._sites():
            for metadata in site.glob("*.dist-info"):
                for file in pip.recorded_files(metadata):
                    path = Path(os.path.normpath(site / file))
                    if file.parts[0] == ".." and self.folder in path.parents:
                        yield path
