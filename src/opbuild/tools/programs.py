"""Finding a path or a program that the config names."""

import os
from pathlib import Path

from opbuild.engine.world import World


def resolve_path(text: str, root: Path) -> Path:
    """Return a path from the config: relative to its folder, with a leading ~ expanded."""
    return Path(os.path.normpath(root / os.path.expanduser(text)))  # noqa: PTH111


def find_program(name: str, world: World) -> Path | None:
    """Find a program by its path, or on PATH. Links are kept: it may act on its own name."""
    if "/" in name:
        return world.which(resolve_path(name, world.root))
    return world.which(name)


def path_with(folder: Path, world: World) -> str:
    """Return PATH with a folder in front."""
    return os.pathsep.join([str(folder), world.variable("PATH") or os.defpath])
