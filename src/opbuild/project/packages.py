"""The user's own Python packages, which are beside the config or in src/."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine.api import World
from opbuild.model import Interpreter
from opbuild.tools.python import pip

_DEVELOPMENT_ONLY = {
    *("test", "tests", "testing", "benchmark", "benchmarks", "doc", "docs", "example", "examples"),
    *("scripts", "tools", "third_party", "build", "dist", "src"),
}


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
