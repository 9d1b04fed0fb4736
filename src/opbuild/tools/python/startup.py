"""The hook that each Python runs as it starts: `probe/startup/sitecustomize.py`."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from opbuild.engine.process import Command
from opbuild.engine.world import World
from opbuild.tools.python.interpreter import PROBES

_FOLDER = str(PROBES / "startup")


def with_hook(command: Command, variables: Mapping[str, str], world: World) -> Command:
    """Return a command whose Pythons run the hook, with the variables that direct it."""
    path = command.env.get("PYTHONPATH", world.variable("PYTHONPATH")) or ""
    folders = dict.fromkeys(filter(None, [_FOLDER, *path.split(os.pathsep)]))
    env = {**command.env, **variables, "PYTHONPATH": os.pathsep.join(folders)}
    return replace(command, env=env)


def with_import_path(command: Command, folders: Sequence[Path], world: World) -> Command:
    """Return a command whose Pythons look in these folders first."""
    names = list(map(str, folders))
    if any(os.pathsep in name for name in names):  # PYTHONPATH cannot hold such a name.
        return with_hook(command, {"OPBUILD_IMPORT_PATH": json.dumps(names)}, world)
    path = os.pathsep.join(filter(None, [*names, world.variable("PYTHONPATH")]))
    return replace(command, env={**command.env, "PYTHONPATH": path})
