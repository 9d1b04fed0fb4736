"""The user's pip configuration, as pip itself reads it from its files and variables."""

import os
import re
from dataclasses import replace
from pathlib import Path

from opbuild.engine.runner import query
from opbuild.tools.python import pip

_WEAKEST_FIRST = ("global", "install", ":env:")
_FALSE = ("0", "f", "false", "n", "no", "off")


def wants_bytecode(python: Path) -> bool:
    """Return whether `pip install` would compile what it installs."""
    command = pip.command(python, ["config", "list"])
    # The answer may hold credentials, so it goes into no log.
    env = {**command.env, "PIP_LOG": os.devnull, "PIP_QUIET": "0"}
    listing = query(replace(command, env=env)).output
    wanted = True
    for section in _WEAKEST_FIRST:
        # pip gives both names one meaning: `no-compile = false` turns compiling off.
        for value in re.findall(rf"^{section}\.(?:no-)?compile='(.+)'$", listing, re.MULTILINE):
            wanted = value.lower() not in _FALSE
    return wanted
