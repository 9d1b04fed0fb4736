"""The hook that each Python runs as it starts: `probe/startup/sitecustomize.py`."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.engine.api import Command, World
from opbuild.tools.python.interpreter import PROBES

_FOLDER = str(PROBES / "startup")
OPTIONS_VARIABLE = "ASAN_OPTIONS"
_OPTIONS = (
    "detect_leaks=0",  # Python and TensorFlow free little at exit.
    "allocator_may_return_null=1",  # TensorFlow makes an error of that.
    "allow_addr2line=1",  # For clang without llvm-symbolizer.
)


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


@dataclass(frozen=True)
class Sanitizer:
    """Runs the target Python, and no other program, under AddressSanitizer."""

    runtime: Path
    python: Path
    world: World

    def applied_to(self, command: Command, reports: Path | None = None) -> Command:
        """Return a command whose Python gets the runtime. Its reports may go to files."""
        options = [*_OPTIONS, self.world.variable(OPTIONS_VARIABLE)]
        if reports:
            options.append(f'log_path="{reports}"')
        variables = {
            # Python is C, and the runtime must find C++'s exceptions when it starts.
            "OPBUILD_PRELOAD": f"{self.runtime} libstdc++.so.6",
            "OPBUILD_PRELOAD_INTO": str(self.python),
            OPTIONS_VARIABLE: ":".join(filter(None, options)),
        }
        return with_hook(command, variables, self.world)
