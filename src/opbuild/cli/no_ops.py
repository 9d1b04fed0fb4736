"""Saves a run that had nothing to do (a no-op), so that `quick.py` can replay its output."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import opbuild
from opbuild.cli import quick
from opbuild.engine import files, fingerprint
from opbuild.engine.api import BuildState, Folder
from opbuild.model import Failure
from opbuild.model.credentials import holds_credential

# Environment variables that Python and the reporters read directly, not through `World`.
_VARIABLES = (
    r"HOME|LANG|LC_\w+|PYTHON\w+|GITHUB_(ACTIONS|WORKSPACE)|GITLAB_CI"
    r"|\w*(TERM|COLOR)|TTY_\w+|_?OPBUILD_\w+"
)
_MAX_SAVED_RUNS = 8


def save(
    arguments: Sequence[str],
    config: Path,
    state: BuildState,
    started_ns: int,
    transcript: Sequence[tuple[int, bytes]],
) -> None:
    """Save the fingerprint and output of a no-op run, unless an input changed during the run."""
    world = state.world
    world.variables(_VARIABLES)
    with suppress(OSError, Failure):  # If saving fails, the next run is only slower.
        world.folder(Folder(str(Path(opbuild.__file__).parent), skip_names="__pycache__"))
        state.observe_state_files()
        observed = fingerprint.take(world, started_ns)
        if not observed:
            return
        no_op = quick.NoOp(
            circumstances=quick.untracked_inputs_digest(config),
            resources=quick.resources_digest(),
            locked_folders=[str(folder) for folder in state.locked_folders],
            fingerprint=observed,
            transcript=[(descriptor, os.fsdecode(data)) for descriptor, data in transcript],
        )
        if holds_credential(json.dumps([observed["questions"], observed["stamps"]["paths"]])):
            return
        state.gate.write(state.no_ops / quick.file_name(arguments), files.checked(no_op))
        newest_first = sorted(state.no_ops.iterdir(), key=os.path.getmtime, reverse=True)
        for path in newest_first[_MAX_SAVED_RUNS:]:
            state.gate.remove(path)
