"""The user's own Python packages: where they are, and which backend builds their wheel."""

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
_OWN_BACKEND = "opbuild.backend"
_DEVELOPMENT_ONLY = {
    *("test", "tests", "testing", "benchmark", "benchmarks", "doc", "docs", "example", "examples"),
    *("scripts", "tools", "third_party", "build", "dist", "src"),
}


def build_system(table: DistTable, world: World) -> BuildSystem | None:
    """Return the project's build backend, or None if opbuild must pack the Python files itself."""
    document = Document(world.path(PYPROJECT))
    if world.is_file(document.path):
        world.digest(document.path)
        document = Document.read(document.path)
    data = document.parse()
    if "build-system" in data:
        return _declared(data["build-system"], document, table)
    if "project" in data or (world.is_file("setup.py") and not table.name):
        return BuildSystem()
    return None


def description_text(root: Path) -> str:
    """Return the combined text of pyproject.toml, setup.py and setup.cfg."""
    return " ".join(files.read_text(root / name) for name in (PYPROJECT, "setup.py", "setup.cfg"))


def _declared(declared: Any, document: Document, table: DistTable) -> BuildSystem:
    """Parse a [build-system] table. If it names opbuild's backend, return the wrapped backend."""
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
    if backend != _OWN_BACKEND:
        return BuildSystem(backend, requires, backend_path)
    requires = [text for text in requires if pip.required_name(text) != "opbuild"]
    if table.backend.startswith("setuptools."):
        requires += BuildSystem.requires
    return BuildSystem(table.backend, requires)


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
