"""The user's pip configuration, as pip itself reads it from its files and variables."""

import ast
import os
import re
from dataclasses import replace
from pathlib import Path

from opbuild.engine.api import query
from opbuild.tools.python import pip

_WEAKEST_FIRST = ("global", "install", ":env:")
_FALSE = ("0", "f", "false", "n", "no", "off")


def wants_bytecode(python: Path) -> bool:
    """Return whether `pip install` would compile what it installs."""
    # pip gives both names one meaning: `no-compile = false` turns compiling off.
    return _setting(python, "(?:no-)?compile").lower() not in _FALSE


def find_links(python: Path, wheel: Path | None) -> list[str]:
    """Return the folders and pages in which `pip install` looks for packages, beside its index."""
    return _setting(python, "find-links", wheel).split()


def _setting(python: Path, name_pattern: str, wheel: Path | None = None) -> str:
    """Return the value that `pip install` would use, or "" if none is set."""
    command = pip.command(python, ["config", "list"], wheel=wheel)
    # The answer may hold credentials, so it goes into no log.
    env = {**command.env, "PIP_LOG": os.devnull, "PIP_QUIET": "0"}
    listing = query(replace(command, env=env)).output
    value = ""
    for section in _WEAKEST_FIRST:
        for quoted in re.findall(rf"^{section}\.{name_pattern}=(.+)$", listing, re.MULTILINE):
            value = ast.literal_eval(quoted) or value
    return value
