"""Finding a program that the config names."""

import os
import shutil
from pathlib import Path


def resolve_path(text: str, root: Path) -> Path:
    """A path from the config: relative to its folder, with a leading ~ expanded."""
    return Path(os.path.normpath(root / os.path.expanduser(text)))  # noqa: PTH111


def find_program(name: str, root: Path) -> Path | None:
    """A bare name is looked up on PATH. Links are kept: a program may act on its own name."""
    found = shutil.which(resolve_path(name, root) if "/" in name else name)
    return Path(found).absolute() if found else None
