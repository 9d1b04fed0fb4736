"""The places in a state folder that must be found without opening it."""

import os
from pathlib import Path


def private_part(folder: Path) -> Path:
    """Return where opbuild keeps the files that nobody else needs to find.

    A state folder that is a link or a mount may hold the user's files under any ordinary name.
    """
    if folder.is_symlink() or os.path.ismount(folder):
        return folder / "opbuild-state"
    return folder


def no_ops_dir(folder: Path) -> Path:
    """Return where the runs that had nothing to do are kept, one for each command line."""
    return private_part(folder) / "no-ops"


def variants_dir(folder: Path) -> Path:
    """Return where each variant has a folder with its records, its logs and its steps' files."""
    return private_part(folder) / "variants"
