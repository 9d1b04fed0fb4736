"""Where a project's config and its state folder lie. It is quick to import."""

import os
from pathlib import Path

FILE_NAME = "opbuild.toml"
STATE_FOLDER = ".opbuild"


def named_config(given: str | Path) -> Path:
    """Return the file that --config stands for, which may not exist."""
    path = Path(os.path.expanduser(given))  # noqa: PTH111
    if path.is_dir():
        return path / FILE_NAME
    return path


def nearest_config() -> Path | None:
    """Return the config in the working folder, or in the nearest one above it."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / FILE_NAME).is_file():
            return folder / FILE_NAME
    return None
