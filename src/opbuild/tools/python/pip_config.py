"""Reading the user's pip settings, from files and variables, through `pip config list`."""

import ast
import os
import re
from pathlib import Path

from opbuild.engine.api import query
from opbuild.tools.python import pip

_SECTIONS_BY_RISING_PRIORITY = ("global", "install", ":env:")
_FALSE = ("0", "f", "false", "n", "no", "off")


def wants_bytecode(python: Path) -> bool:
    """Return whether `pip install` would compile the installed modules to bytecode."""
    # pip treats both names as the same setting, so `no-compile = false` turns compiling off.
    return _setting(python, "(?:no-)?compile").lower() not in _FALSE


def find_links(python: Path, wheel: Path | None) -> list[str]:
    """Return pip's find-links setting: the folders and URLs it searches besides the index."""
    return _setting(python, "find-links", wheel).split()


def _setting(python: Path, name_pattern: str, wheel: Path | None = None) -> str:
    """Return the value that `pip install` would use, or "" if none is set."""
    command = pip.command(python, ["config", "list"], wheel=wheel)
    # The output may contain credentials, so keep it out of every log.
    listing = query(command.with_env({"PIP_LOG": os.devnull, "PIP_QUIET": "0"})).output
    value = ""
    for section in _SECTIONS_BY_RISING_PRIORITY:
        for quoted in re.findall(rf"^{section}\.{name_pattern}=(.+)$", listing, re.MULTILINE):
            value = ast.literal_eval(quoted) or value
    return value
