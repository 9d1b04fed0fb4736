"""The user's own Python packages: where they are, and which backend builds their wheel."""

import re
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opbuild.config.schema import DistTable
from opbuild.config.toml_file import Document, invalid
from opbuild.engine import files
from opbuild.engine.api import World
from opbuild.model import Interpreter
from opbuild.tools.python import pip
from opbuild.tools.python.build_backend import BuildSystem

PYPROJECT = "pyproject.toml"
OWN_BACKEND = "opbuild.backend"
PLAIN_BACKEND = "opbuild.workflows.plain_backend"
"""The backend of an sdist whose project has no backend."""
CARRIED_FOLDER = ".opbuild-backend"
"""The folder of an sdist that has a copy of opbuild. The dot hides it from package discovery."""
_DEVELOPMENT_ONLY = {
    *("test", "tests", "testing", "benchmark", "benchmarks", "doc", "docs", "example", "examples"),
    *("scripts", "tools", "third_party", "build", "dist", "src"),
}


def build_system(table: DistTable, world: World) -> BuildSystem | None:
    """Return the project's build backend, or None if opbuild must pack the Python files itself."""
    document = pyproject(world)
    data = document.parse()
    if "build-system" in data:
        system = _declared(data["build-system"], document)
        return _wrapped(system, table, world) if system.backend == OWN_BACKEND else system
    if "project" in data or (world.is_file("setup.py") and not table.name):
        return BuildSystem()
    return None


def declared_system(world: World) -> BuildSystem | None:
    """Return the [build-system] table of pyproject.toml as it is written, if there is one."""
    document = pyproject(world)
    data = document.parse()
    return _declared(data["build-system"], document) if "build-system" in data else None


def wrapped_backend(table: DistTable, world: World) -> str:
    """Return the backend that `opbuild.backend` wraps. `dist --sdist` may have written its name."""
    value: Any = pyproject(world).parse()
    for key in ("tool", "opbuild", "wraps"):
        value = value.get(key) if isinstance(value, dict) else None
    return str(value or table.backend)


def pyproject(world: World) -> Document:
    """Return the project's pyproject.toml, or an empty document if there is no such file."""
    path = world.path(PYPROJECT)
    if not world.is_file(path):
        return Document(path)
    world.digest(path)
    return Document.read(path)


def description_text(root: Path) -> str:
    """Return the combined text of pyproject.toml, setup.py and setup.cfg."""
    return " ".join(files.read_text(root / name) for name in (PYPROJECT, "setup.py", "setup.cfg"))


def _declared(declared: Any, document: Document) -> BuildSystem:
    if not isinstance(declared, dict):
        raise invalid(f"{document.place_of(['build-system'])}: build-system must be a table.")
    requires = _strings(declared.get("requires"), "requires", document)
    backend_path = _strings(declared.get("backend-path", []), "backend-path", document)
    backend = str(declared.get("build-backend", BuildSystem.backend))
    for folder in backend_path:
        root = document.path.parent
        if Path(folder).is_absolute() or not (root / folder).resolve().is_relative_to(root):
            place = document.place_of(["build-system", "backend-path"])
            raise invalid(f"{place}: {folder} must be a relative path inside the project.")
    return BuildSystem(backend, requires, backend_path)


def _wrapped(own: BuildSystem, table: DistTable, world: World) -> BuildSystem | None:
    """Return the backend that `opbuild.backend` wraps, or None if opbuild packs the files."""
    backend = wrapped_backend(table, world)
    if backend == PLAIN_BACKEND:
        return None
    requires = [text for text in own.requires if pip.required_name(text) != "opbuild"]
    if backend.startswith("setuptools."):
        requires += BuildSystem.requires
    # With a `backend-path`, the backend must be in it. The path may be only for opbuild's backend.
    module = re.split(r"[.:]", backend)[0]
    places = [
        Path(folder, name) for folder in own.backend_path for name in (module, f"{module}.py")
    ]
    is_in_tree = any(map(world.exists, places))
    return BuildSystem(backend, requires, own.backend_path if is_in_tree else ())


def _strings(value: Any, key: str, document: Document) -> list[str]:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return value
    place = document.place_of(["build-system", key])
    raise invalid(f"{place}: build-system.{key} must be a list of strings.")


def name_in_wheel(path: Path, packages: Collection[str], world: World) -> Path | None:
    """Return the path that a project file would have inside a wheel that contains `packages`."""
    if not path.is_relative_to(world.root):
        return None
    for folder in reversed(path.relative_to(world.root).parents):
        if folder.name in packages and world.is_file(folder / "__init__.py"):
            return path.relative_to(world.root / folder.parent)
    roots = filter(path.is_relative_to, reversed(package_roots(world.root)))
    return path.relative_to(next(roots))


def package_roots(root: Path) -> list[Path]:
    return [root, root / "src"]


@dataclass(frozen=True)
class OwnPackages:
    root: Path
    world: World

    def folder_of(self, module: str) -> Path | None:
        """Return the folder that contains a dotted module's top-level package, or None."""
        package = module.partition(".")[0]
        for pattern in (f"{package}/__init__.py", f"{package}/"):
            for folder in package_roots(self.root):
                if self.world.glob(pattern, folder):
                    return folder
        return None

    def importable_folders(self, interpreter: Callable[[], Interpreter]) -> list[Path]:
        """Return the folders with packages that can go on PYTHONPATH without hiding a module."""
        folders = []
        for folder in package_roots(self.root):
            if self._packages_in(folder) and not self.hidden_by(folder, interpreter()):
                folders.append(folder)
        return folders

    def for_users(self) -> list[Path]:
        """Return the packages, except development-only ones such as `tests` and `docs`."""
        found = []
        for folder in package_roots(self.root):
            names = [name for name in self._packages_in(folder) if name.isidentifier()]
            found += [folder / name for name in names if name not in _DEVELOPMENT_ONLY]
        return found

    def hidden_by(self, folder: Path, interpreter: Interpreter) -> list[str]:
        """Return the standard and installed modules that `folder` would shadow on PYTHONPATH."""
        taken = set(sys.stdlib_module_names)
        for site in interpreter.site_dirs:
            if pip.is_site_dir(site):
                taken.update(entry.partition(".")[0] for entry in self.world.listing(site))
        modules = [path.stem for path in self.world.glob("*.py", folder)]
        return sorted(taken.intersection([*self._packages_in(folder), *modules]))

    def _packages_in(self, folder: Path) -> list[str]:
        return [path.parent.name for path in self.world.glob("*/__init__.py", folder)]
