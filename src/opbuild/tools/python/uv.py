"""uv, which unpacks a wheel with less work than pip, and on every core.

It is given only wheels that are on this machine already. Choosing and downloading stay with pip,
because uv reads none of pip's configuration.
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
    """uv, for one venv of opbuild's own. What it cannot do is left to pip."""

    program: Path
    venv: Venv
    base: Interpreter
    job: Job

    @classmethod
    def find(cls, venv: Venv | None, base: Interpreter, job: Job) -> "Uv | None":
        """Return the uv that was installed with opbuild, if it can serve this venv."""
        if not venv or base.version < _OLDEST_PYTHON:
            return None
        try:
            from uv import find_uv_bin

            return cls(Path(find_uv_bin()), venv, base, job)
        except (ImportError, FileNotFoundError):
            return None

    @contextmanager
    def unpacked(self, wheel: Path) -> Iterator[bool]:
        """Install a wheel, without what it requires, and yield whether that could be done.

        The block runs while uv's cache is removed, which can take seconds.
        """
        self.job.progress(f"Unpacking {wheel.name}")
        with self._cache() as cache, ThreadPoolExecutor(1) as pool:
            is_unpacked = self._install(cache, wheel.as_uri())
            pool.submit(disk.remove, cache)
            yield is_unpacked

    def add_pip(self) -> bool:
        """Install the very packages that `python -m venv` would, and return whether it could."""
        wheels = interpreter.seed_wheels(self.venv.python, self.job.run)
        if not wheels:
            return False
        # By name, since a lock leaves out a package that was installed by its path.
        names = [f"{wheel.name.split('-')[0]}=={wheelfile.version(wheel)}" for wheel in wheels]
        with self._cache() as cache:
            return self._install(cache, f"--find-links={wheels[0].parent.as_uri()}", *names)

    def _cache(self) -> AbstractContextManager[Path]:
        """Return a cache for one call, on the venv's disk.

        uv unpacks into its cache and makes hard links from there. Once the cache is gone, the venv
        shares its files with nothing.
        """
        parent = self.venv.folder / f"lib/python{self.base.short_version}"
        disk.remove_temporary_files(parent)
        return disk.scratch(parent)

    def _install(self, cache: Path, *arguments: str) -> bool:
        argv: list[str | Path] = [self.program, "pip", "install", *_ONLY_UNPACK]
        argv += ["--link-mode=hardlink", "--cache-dir", cache, "--python", self.venv.python]
        without_users_settings = dict.fromkeys(self.job.world.variables("UV_.*"))
        done = self.job.run(Command([*argv, *arguments], self.venv.folder, without_users_settings))
        self.job.world.invalidate()
        if done.ok:
            self._separate_twins()
        return done.ok

    def _separate_twins(self) -> None:
        """Give each file its own inode. uv links equal files, so an edit would change them all."""
        inodes = set()
        for folder, _, names in os.walk(self.venv.site):
            for path in (Path(folder, name) for name in names):
                status = path.lstat()
                if status.st_ino in inodes:
                    disk.copy(path, path, status.st_mode & 0o777)
                inodes.add(status.st_ino)
