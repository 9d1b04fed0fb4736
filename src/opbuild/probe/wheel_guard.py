"""During tests, stops the installed wheel of ops from importing modules in the project folder.

A test itself may import them. The wheel's code must not, because its users do not have that folder.
"""

import os
import sys
from importlib.machinery import PathFinder
from types import FrameType
from typing import Any, List, Optional


class Guard:
    """An import hook that raises if the wheel of ops imports a module that only the project has."""

    def __init__(self, wheel_files: List[str], project: str) -> None:
        self._wheel_files = set(wheel_files)
        self._project = os.path.join(project, "")

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if path is not None or self._importer() not in self._wheel_files:
            return
        elsewhere = [entry for entry in sys.path if not self._is_in_project(entry)]
        if PathFinder.find_spec(name) and not PathFinder.find_spec(name, elsewhere):
            raise ModuleNotFoundError("No module named %r" % name, name=name)

    def _is_in_project(self, folder: str) -> bool:
        return os.path.join(os.path.realpath(folder), "").startswith(self._project)

    def _importer(self) -> str:
        frame: Optional[FrameType] = sys._getframe(2)
        while frame and "importlib" in frame.f_code.co_filename:
            frame = frame.f_back
        return os.path.realpath(frame.f_code.co_filename) if frame else ""
