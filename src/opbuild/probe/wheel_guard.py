"""Keeps an installed wheel's code from importing what only the project has, while tests run.

A test may import a helper from the project's folder. The wheel's users will have no such folder.
"""

import os
import sys
from importlib.machinery import PathFinder
from types import FrameType
from typing import Any, List, Optional


class Guard:
    """A finder that finds nothing, and refuses some imports."""

    def __init__(self, wheel_files: List[str], project: str) -> None:
        self._wheel_files = set(wheel_files)
        self._project = os.path.join(project, "")

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if path is not None or self._importer() not in self._wheel_files:
            return
        elsewhere = [entry for entry in sys.path if not self._is_the_projects(entry)]
        if PathFinder.find_spec(name) and not PathFinder.find_spec(name, elsewhere):
            raise ModuleNotFoundError("No module named %r" % name, name=name)

    def _is_the_projects(self, folder: str) -> bool:
        return os.path.join(os.path.realpath(folder), "").startswith(self._project)

    def _importer(self) -> str:
        frame: Optional[FrameType] = sys._getframe(2)
        while frame and "importlib" in frame.f_code.co_filename:
            frame = frame.f_back
        return os.path.realpath(frame.f_code.co_filename) if frame else ""
