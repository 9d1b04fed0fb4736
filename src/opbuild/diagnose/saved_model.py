"""Findings about a SavedModel."""

import shlex
from collections.abc import Collection, Sequence
from pathlib import Path

from opbuild.model import Code, Finding, TensorFlow, listing, tail
from opbuild.model.facts import SavedModel
from opbuild.tf import versions


def not_a_model(folder: Path, models_inside: Sequence[Path]) -> Finding:
    """Return the finding for a folder without a model. Serving keeps one in each subfolder."""
    fix = "Give the folder that tf.saved_model.save wrote, or the path of an op library."
    if models_inside:
        fix = f"Run `{shlex.join(['opbuild', 'doctor', str(models_inside[-1])])}`."
    return Finding(Code.NOT_A_LIBRARY, f"{folder} is a folder with no saved_model.pb.", fix)


def unreadable(file: Path, error: str) -> Finding:
    message = f"{file} is damaged, or is not a SavedModel's."
    return Finding(Code.CONFIG_INVALID, message, detail=tail(error, 3))


def op_missing(
    op: str,
    model: SavedModel,
    tensorflow: TensorFlow,
    unloadable: Path | None,
    promised_by: Sequence[str],
    unbuilt: Collection[str],
) -> Finding:
    """Return the finding for a model's op that nothing provides.

    `unloadable` is a library that names the op. `promised_by` are the tables that `provide` it.
    `unbuilt` are the project's libraries that could not be looked into.
    """
    message = f"The model needs {op}, and no library of this project or this Python has it."
    fix = ""
    if unloadable:
        message = f"The model needs {op}. {unloadable} names it, but does not load."
        fix = f"`{shlex.join(['opbuild', 'doctor', str(unloadable)])}` says why."
    elif promised_by:
        fix = f"Run `{shlex.join(['opbuild', 'op', promised_by[0]])}`."
    elif unbuilt:
        message = f"The model needs {op}, and no library that has been built has it."
        fix = f"If it is in {listing(unbuilt)}, run `opbuild all`."
    elif _is_newer(model.saved_by, tensorflow.version):
        message += f" It may be an op of TensorFlow {model.saved_by}, which saved the model."
    return Finding(Code.OP_MISSING, message, fix, op=op)


def _is_newer(version: str, installed: str) -> bool:
    return version[:1].isdigit() and versions.release(version) > versions.release(installed)
