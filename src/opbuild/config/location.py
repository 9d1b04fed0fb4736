"""Locates a project's config and state folder. This module must stay fast to import."""

import os
from pathlib import Path

FILE_NAME = "opbuild.toml"
STATE_FOLDER = ".opbuild"


def named_config(given: str | Path) -> Path:
    """Return the config's path, given a file or folder from --config. The path may not exist."""
    path = Path(os.path.expanduser(given))  # noqa: PTH111
    if path.is_dir():
        return path / FILE_NAME
    return path


def nearest_config() -> Path | None:
    """Search the current folder and then its parents for a config."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / FILE_NAME).is_file():
            return folder / FILE_NAME
    return None
