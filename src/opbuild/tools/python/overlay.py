"""A temporary venv on top of an existing Python, for trying other versions of its packages.

pip sees the existing packages, but installs and removes packages only in the temporary venv.
"""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.engine.api import Completed, Run, World
from opbuild.model import Interpreter
from opbuild.tools.python import pip
from opbuild.tools.python.venv import Venv

# If pip takes longer than this, it is backtracking and downloading one release after another.
_PIP_SECONDS = 600


@dataclass(frozen=True)
class Overlay:
    folder: Path
    """A temporary folder, which holds the venv."""
    venv: Venv
    site_dir: Path
    run: Run
    pip_variables: Mapping[str, str]

    def install(self, requirements: Sequence[str], wheels_only: Sequence[str]) -> bool:
        """Install requirements, and return whether pip succeeded.

        Packages in `wheels_only` are not compiled: for old releases that is slow and often fails.
        """
        options = [f"--only-binary={name}" for name in wheels_only]
        return self._pip_install(["--prefer-binary", *options, "--", *requirements]).ok

    def releases(self, name: str) -> list[str]:
        """Return the versions of a package for which pip finds a wheel for this Python."""
        # pip lists all versions if none matches. `pip index` is newer, and reads different config.
        arguments = ["--no-deps", "--only-binary=:all:", "--", f"{name}<0"]
        done = self._pip_install(arguments, PIP_CONSTRAINT=os.devnull, PIP_QUIET="0")
        listed = re.search(r"\(from versions: (\d.*)\)", done.output)
        return listed[1].split(", ") if listed else []

    def _pip_install(self, arguments: Sequence[str], **variables: str) -> Completed:
        command = pip.command(self.venv.python, ["install", "--no-compile", *arguments])
        env = {**command.env, **self.pip_variables, **variables}
        return self.run(replace(command, env=env, timeout=_PIP_SECONDS))


@contextmanager
def overlay(python: Interpreter, run: Run, pip_variables: Mapping[str, str]) -> Iterator[Overlay]:
    """Yield an empty overlay, and remove it afterwards."""
    with tempfile.TemporaryDirectory(prefix="opbuild-") as name:
        folder = Path(name)
        venv = Venv(folder / "venv", World(folder))  # Nothing in it is an input of the build.
        venv.create_empty(python, run)
        venv.extend(python)
        site_dir = venv.folder / f"lib/python{python.short_version}/site-packages"
        yield Overlay(folder, venv, site_dir, run, pip_variables)
