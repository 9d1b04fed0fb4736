"""One slow build, shared by tests that may each change the project as they like.

A venv and Bazel's output base work only at the path where they were made, so a test does not get
a copy. It gets the same folder, with whatever earlier tests changed put back.
"""

import copy
import os
import shutil
import stat
import tempfile
from pathlib import Path

from support.toolbox import call


class Checkpoint:
    """A saved state of a project, with its cache and its tool wrappers.

    Keep Bazel's output root outside the project's base folder: a running server owns those files.
    """

    def __init__(self, project, result=None):
        self.result = result
        """The run that built the project, for tests that ask about it."""
        self._project = project
        self._folder = project.root.parent
        self._saved = Path(tempfile.mkdtemp(prefix="checkpoint", dir=self._folder.parent))
        call("cp", "--archive", "--no-target-directory", self._folder, self._saved)
        self._signatures = _signatures(self._folder)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        shutil.rmtree(self._saved)

    def restore(self):
        """Put the files back as they were saved, and return the project for one test to use."""
        found = _signatures(self._folder)
        for name in reversed(found):
            if found[name] != self._signatures.get(name):
                _remove(self._folder / name)
        for name, signature in self._signatures.items():
            if found.get(name) != signature:
                _copy(self._saved / name, self._folder / name)
        self._signatures = _signatures(self._folder)

        project = copy.copy(self._project)
        project.env = dict(project.env)
        return project


def _signatures(top):
    """Map each path below `top` to a value that changes when it does, with parents first."""
    signatures = {}
    for parent, folders, files in os.walk(top):
        relative = Path(parent).relative_to(top)
        for name in folders + files:
            status = os.lstat(f"{parent}/{name}")
            if stat.S_ISDIR(status.st_mode):
                signature = "folder"
            else:
                signature = (status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            signatures[f"{relative}/{name}"] = signature
    return signatures


def _is_folder(path):
    return path.is_dir() and not path.is_symlink()


def _remove(path):
    """Remove a file, a link or an empty folder."""
    if _is_folder(path):
        path.rmdir()
    else:
        path.unlink()


def _copy(source, destination):
    """Copy a file, a link, or a folder without its content."""
    if _is_folder(source):
        destination.mkdir()
    else:
        shutil.copy2(source, destination, follow_symlinks=False)
