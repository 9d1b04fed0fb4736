"""Installing wheels with uv, which does less work than pip and uses every core.

uv only installs wheels that are already on this machine. pip still resolves and downloads them,
because uv does not read pip's configuration.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine import disk
from opbuild.engine.api import Command, Job
from opbuild.model import Interpreter
from opbuild.tools.python import interpreter, wheelfile
from opbuild.tools.python.venv import Venv

_OLDEST_PYTHON = (3, 8)
_ONLY_UNPACK = ("--no-config", "--offline", "--no-index", "--no-deps", "--reinstall")


@dataclass(frozen=True)
class Uv:
    """Runs uv in a venv that opbuild created. If uv fails, the caller falls back to pip."""

    program: Path
    venv: Venv
    base: Interpreter
    job: Job

    @classmethod
    def find(cls, venv: Venv | None, base: Interpreter, job: Job) -> "Uv | None":
        """Return the uv installed with opbuild, or None if it cannot be used for this venv."""
        if not venv or base.version < _OLDEST_PYTHON:
            return None
        try:
            from uv import find_uv_bin

            return cls(Path(find_uv_bin()), venv, base, job)
        except (ImportError, FileNotFoundError):
            return None

    @contextmanager
    def unpacked(self, wheel: Path) -> Iterator[bool]:
        """Install a wheel without its dependencies, and yield whether that succeeded.

        Removing uv's cache can take seconds, so a thread does that while the `with` block runs.
        """
        self.job.progress(f"Unpacking {wheel.name}")
        with self._cache() as cache, ThreadPoolExecutor(1) as pool:
            is_unpacked = self._install(cache, wheel.as_uri())
            pool.submit(disk.remove, cache)
            yield is_unpacked

    def add_pip(self) -> bool:
        """Install the same packages as `python -m venv` would. Return whether that succeeded."""
        wheels = interpreter.seed_wheels(self.venv.python, self.job.run)
        if not wheels:
            return False
        # Install by name, because the lock omits packages that were installed from a path.
        names = [f"{wheel.name.split('-')[0]}=={wheelfile.version(wheel)}" for wheel in wheels]
        with self._cache() as cache:
            return self._install(cache, f"--find-links={wheels[0].parent.as_uri()}", *names)

    def _cache(self) -> AbstractContextManager[Path]:
        """Return a temporary cache folder for one uv call, on the same disk as the venv.

        uv unpacks into its cache, and hard-links the files into the venv. After the cache is
        removed, the venv shares no files with anything else.
        """
        parent = self.venv.folder / f"lib/python{self.base.short_version}"
        disk.remove_temporary_files(parent)
        return disk.scratch(parent)

    def _install(self, cache: Path, *arguments: str) -> bool:
        argv: list[str | Path] = [self.program, "pip", "install", *_ONLY_UNPACK]
        argv += ["--link-mode=hardlink", "--cache-dir", cache, "--python", self.venv.python]
        unset_uv_variables = dict.fromkeys(self.job.world.variables("UV_.*"))
        done = self.job.run(Command([*argv, *arguments], self.venv.folder, unset_uv_variables))
        self.job.world.invalidate()
        if done.ok:
            self._break_hard_links()
        return done.ok

    def _break_hard_links(self) -> None:
        """Give each file its own inode. uv hard-links identical files, so edits would spread."""
        inodes = set()
        for folder, _, names in os.walk(self.venv.site):
            for path in (Path(folder, name) for name in names):
                status = path.lstat()
                if status.st_ino in inodes:
                    disk.copy(path, path, status.st_mode & 0o777)
                inodes.add(status.st_ino)
