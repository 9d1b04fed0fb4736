"""What `opbuild.backend` knows about the programs that call it: pip, uv, build and cibuildwheel."""

import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from opbuild.config.toml_file import Document, invalid
from opbuild.engine.api import World
from opbuild.model import Code, Failure, Finding
from opbuild.project.packaging import PYPROJECT

Settings = Mapping[str, Any] | None

PIPS_ISOLATION = "pip-build-env-"
_PREFIX, _PYTHON, _VARIANT = "opbuild.", "opbuild.python", "opbuild.variant"
_NAME_THE_PYTHON = f"-C {_PYTHON}=PATH"
_REPAIR_COMMAND = "repair-wheel-command"


@dataclass(frozen=True)
class OwnSettings:
    """The values that the user gave to opbuild with `-C`."""

    python: str | None
    variant: str | None

    @classmethod
    def parse(cls, settings: Settings) -> "OwnSettings":
        values = {}
        for name, value in (settings or {}).items():
            if name in (_PYTHON, _VARIANT):
                # A frontend passes a list if the option was repeated. The last value wins.
                values[name] = str(value[-1] if isinstance(value, list) and value else value)
            elif name.startswith(_PREFIX):
                fix = f"Use {_NAME_THE_PYTHON}, or -C {_VARIANT}=NAME."
                raise invalid(f"opbuild has no setting {name}.", fix)
        return cls(values.get(_PYTHON) or None, values.get(_VARIANT) or None)


def without_own_settings(settings: Settings) -> Settings:
    if settings is None:
        return None
    return {name: value for name, value in settings.items() if not name.startswith(_PREFIX)}


def python_of_pip() -> str:
    """Return the Python that pip installs into. Under another frontend, return this Python.

    With `--use-feature=venv-isolation`, pip starts the build in a temporary venv. pip itself then
    runs in the target Python, and is this process's parent.
    """
    if Path(sys.prefix).name.startswith(PIPS_ISOLATION):
        with suppress(psutil.Error, OSError):
            if (parent := psutil.Process().parent()) and (python := _program_of(parent)):
                return python
    return sys.executable


def _program_of(process: psutil.Process) -> str | None:
    """Return a process's program by the path that started it. A venv's Python is a symlink."""
    started_as = next(iter(process.cmdline()), "")
    if "/" not in started_as:
        started_as = shutil.which(started_as, path=process.environ().get("PATH")) or ""
    path = Path(process.cwd(), started_as)
    return str(path) if path.samefile(process.exe()) else None


def python_not_found(python: str) -> Failure:
    message = f"{_PYTHON} is {python}, but there is no such Python."
    return Failure.of(Code.TOOL_MISSING, message, f"Pass {_NAME_THE_PYTHON} with an absolute path.")


def no_tensorflow(python: str, *, is_named: bool) -> Failure:
    """`is_named` says whether the user chose `python` with `-C`."""
    message = (
        f"{python} has no TensorFlow. Ops must be built against the TensorFlow that loads them."
    )
    fix = (
        "Install TensorFlow first. If it is installed, build isolation is hiding it: add "
        f"{_NAME_THE_PYTHON} to the command of pip, uv or build. PATH is the absolute path of the "
        "Python that has TensorFlow."
    )
    if is_named:
        fix = f"Install TensorFlow there, or give another Python's absolute path in {_PYTHON}."
    return Failure.of(Code.TOOL_MISSING, message, fix)


def cibuildwheel_warnings(world: World) -> list[Finding]:
    """Warn if cibuildwheel may go on to run its default repair, which fails on any op library.

    This is no error, because the container cannot see a command that is set in a variable.
    """
    if not world.variable("CIBUILDWHEEL"):
        return []
    tools = Document.read(world.path(PYPROJECT)).parse().get("tool")
    if isinstance(tools, dict) and _has_key(tools.get("cibuildwheel"), _REPAIR_COMMAND):
        return []
    message = (
        "cibuildwheel's default repair will fail on libtensorflow_framework.so.2, which must stay "
        "out of the wheel. opbuild has already repaired this wheel."
    )
    fix = f'Set {_REPAIR_COMMAND} = "" under [tool.cibuildwheel.linux] in {PYPROJECT}.'
    return [Finding(Code.CONFIG_INVALID, message, fix).as_warning()]


def _has_key(table: object, key: str) -> bool:
    """Return whether cibuildwheel's table sets a key for every platform, for Linux or a subset."""
    if not isinstance(table, dict):
        return False
    overrides = table.get("overrides")
    inner = [table.get("linux"), *(overrides if isinstance(overrides, list) else [])]
    return key in table or any(_has_key(each, key) for each in inner)
