"""Reading a project's own packaging files: pyproject.toml, setup.py and setup.cfg."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from opbuild.config.schema import DistTable
from opbuild.config.toml_file import Document, invalid
from opbuild.engine import files
from opbuild.engine.api import World
from opbuild.project.packages import package_roots
from opbuild.tools.python import pip
from opbuild.tools.python.build_backend import BuildSystem

PYPROJECT = "pyproject.toml"
_OWN_BACKEND = "opbuild.backend"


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
