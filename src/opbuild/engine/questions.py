"""Small queries about the machine. Each is an object that can be saved and asked again."""

import glob
import os
import re
import shutil
import stat
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Generic, Literal, TypeVar

Answer = TypeVar("Answer")
Kind = Literal["file", "folder", "other", "absent"]

_SCRIPT_SECONDS = 60


def variables(pattern: str, environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables whose whole names match a regular expression."""
    names = sorted(filter(re.compile(pattern).fullmatch, environment))
    return {name: environment[name] for name in names}


@dataclass(frozen=True)
class Question(ABC, Generic[Answer]):
    subject: str

    @abstractmethod
    def ask(self) -> Answer: ...

    def paths(self) -> list[str]:
        """Return the paths whose `stat` changes if the answer changes. There may be none."""
        return [self.subject]


class KindOf(Question[Kind]):
    """Whether a path is a file, a folder, something else or absent. Symlinks are followed."""

    def ask(self) -> Kind:
        try:
            mode = os.stat(self.subject).st_mode
        except (OSError, ValueError):
            return "absent"
        if stat.S_ISREG(mode):
            return "file"
        if stat.S_ISDIR(mode):
            return "folder"
        return "other"


class RealPath(Question[str]):
    """A path with all its symlinks resolved."""

    def ask(self) -> str:
        return os.path.realpath(self.subject)


class Listing(Question[tuple[str, ...]]):
    """The sorted names in a folder. Empty if the folder cannot be listed."""

    def ask(self) -> tuple[str, ...]:
        try:
            return tuple(sorted(os.listdir(self.subject)))
        except OSError:
            return ()


@dataclass(frozen=True)
class Matches(Question[tuple[str, ...]]):
    """The paths that match a glob pattern, which is relative to `folder`."""

    folder: str

    def ask(self) -> tuple[str, ...]:
        return tuple(self._expand(self.subject))

    def paths(self) -> list[str]:
        folders = []
        for parent in PurePath(self.subject, "*").parents:
            folders += self._expand(f"{parent}/")
        return folders

    def _expand(self, pattern: str) -> list[str]:
        names = glob.glob(pattern, root_dir=self.folder, recursive=True)
        return [os.path.normpath(os.path.join(self.folder, name)) for name in names]


@dataclass(frozen=True)
class Program(Question[str | None]):
    """The path of the program with a given name on `search_path`, like `which`."""

    search_path: str

    def ask(self) -> str | None:
        return shutil.which(self.subject, path=self.search_path)

    def paths(self) -> list[str]:
        return [os.path.join(folder, self.subject) for folder in self.search_path.split(":")]


@dataclass(frozen=True)
class FreeDisk(Question[int]):
    """The free bytes on a path's disk, capped at `enough` so that the answer rarely changes."""

    enough: int

    def ask(self) -> int:
        return min(shutil.disk_usage(Path(self.subject)).free, self.enough)

    def paths(self) -> list[str]:
        return []


@dataclass(frozen=True)
class Printed(Question[str]):
    """The output of a script under a given Python, or the error if the script cannot be run."""

    script: str

    def ask(self) -> str:
        try:
            done = subprocess.run(
                [self.subject, "-B", self.script],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=_SCRIPT_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return str(error)
        return done.stdout.decode(errors="replace")

    def paths(self) -> list[str]:
        return []
