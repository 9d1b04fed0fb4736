"""Finding installed compilers by the names that Linux distributions use, such as `clang-17`."""

import os
import re
from pathlib import Path

from opbuild.engine.api import World
from opbuild.tools.cxx.compiler import LAUNCHERS

_LLVM_PACKAGES = Path("/usr/lib")
_NEWEST = 99


def versions_of(name: str, world: World, preferred: int = _NEWEST) -> list[Path]:
    """Find plain `gcc` or `clang`, then numbered versions, the closest to `preferred` first."""
    numbered: dict[int, Path] = {}
    places = [(f"{name}-[0-9]*", folder) for folder in _path_folders(world)]
    places.append((f"llvm-[0-9]*/bin/{name}", _LLVM_PACKAGES))
    for pattern, folder in places:
        for path in world.glob(pattern, folder):
            number = re.search(rf"-(\d+)(/bin/{name})?$", str(path))
            if number and world.which(path):
                numbered.setdefault(int(number[1]), path)
    nearest_first = sorted(numbered, key=lambda major: (abs(major - preferred), major))
    return list(filter(None, [world.which(name), *map(numbered.get, nearest_first)]))


def behind_launcher(program: Path, world: World) -> Path:
    """If `program` is a symlink to ccache or a similar launcher, return the real compiler."""
    others = (world.which(folder / program.name) for folder in _path_folders(world))
    if world.resolve(program).name in LAUNCHERS:
        for other in filter(None, others):
            if world.resolve(other).name not in LAUNCHERS:
                return other
    return program


def _path_folders(world: World) -> list[Path]:
    entries = (world.variable("PATH") or os.defpath).split(os.pathsep)
    return [Path(entry).absolute() for entry in dict.fromkeys(entries)]
