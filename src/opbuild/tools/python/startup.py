"""Making a command's Python processes run `probe/startup/sitecustomize.py` at start-up."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from opbuild.engine.api import Command, World
from opbuild.tools.python.interpreter import PROBES

_FOLDER = str(PROBES / "startup")
OPTIONS_VARIABLE = "ASAN_OPTIONS"
_OPTIONS = (
    "detect_leaks=0",  # Python and TensorFlow do not free most memory at exit.
    "allocator_may_return_null=1",  # TensorFlow reports a failed allocation as an error.
    "allow_addr2line=1",  # For clang without llvm-symbolizer.
    "protect_shadow_gap=0",  # CUDA maps memory there. Without this, TensorFlow finds no GPU.
)


def with_hook(command: Command, variables: Mapping[str, str], world: World) -> Command:
    """Add the start-up hook to a command's PYTHONPATH. `variables` tell the hook what to do."""
    path = command.env.get("PYTHONPATH", world.variable("PYTHONPATH")) or ""
    folders = dict.fromkeys(filter(None, [_FOLDER, *path.split(os.pathsep)]))
    return command.with_env({**variables, "PYTHONPATH": os.pathsep.join(folders)})


def with_import_path(command: Command, folders: Sequence[Path], world: World) -> Command:
    """Put `folders` first on the import path of every Python that a command starts."""
    names = list(map(str, folders))
    if any(os.pathsep in name for name in names):  # PYTHONPATH cannot hold such a name.
        return with_hook(command, {"OPBUILD_IMPORT_PATH": json.dumps(names)}, world)
    path = os.pathsep.join(filter(None, [*names, world.variable("PYTHONPATH")]))
    return command.with_env({"PYTHONPATH": path})


def with_sanitizer(
    command: Command, runtime: Path, python: Path, world: World, reports: Path | None
) -> Command:
    """Make `python`, and no other program that a command starts, preload AddressSanitizer.

    `reports` is a prefix for the sanitizer's log files.
    """
    options = [*_OPTIONS, world.variable(OPTIONS_VARIABLE)]
    if reports:
        options.append(f'log_path="{reports}"')
    variables = {
        # Python does not link libstdc++, but the sanitizer needs C++ exceptions at start-up.
        "OPBUILD_PRELOAD": f"{runtime} libstdc++.so.6",
        "OPBUILD_PRELOAD_INTO": str(python),
        OPTIONS_VARIABLE: ":".join(filter(None, options)),
    }
    return with_hook(command, variables, world)
