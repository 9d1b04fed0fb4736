"""The paths in a state folder that are needed without creating a `BuildState`."""

import os
from pathlib import Path


def private_part(folder: Path) -> Path:
    """Return the folder for opbuild's internal files.

    If the state folder is a symlink or a mount point, it may also contain the user's files, with
    any name. The internal files then go in a subfolder.
    """
    if folder.is_symlink() or os.path.ismount(folder):
        return folder / "opbuild-state"
    return folder


def no_ops_dir(folder: Path) -> Path:
    """Return the folder with the saved no-op runs. There is one for each command line."""
    return private_part(folder) / "no-ops"


def variants_dir(folder: Path) -> Path:
    """Return the folder with one subfolder per variant, for its records, logs and other files."""
    return private_part(folder) / "variants"


def head_start_file(folder: Path) -> Path:
    """Return the file with the compile command that the next run may start at once."""
    return private_part(folder) / "head-start.json"
