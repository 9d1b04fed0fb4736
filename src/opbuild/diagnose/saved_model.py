"""Findings about a SavedModel."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from opbuild.model.facts import SavedModel, TensorFlow
from opbuild.model.findings import Code, Finding
from opbuild.model.formatting import tail
from opbuild.tf import versions


def unreadable(file: Path, error: str) -> Finding:
    message = f"{file} is damaged, or is not a SavedModel's."
    return Finding(Code.CONFIG_INVALID, message, detail=tail(error, 3))


def op_missing(
    op: str,
    model: SavedModel,
    tensorflow: TensorFlow,
    unloadable: Path | None,
    promised_by: Sequence[str],
) -> Finding:
    """Return the finding for a model's op that nothing provides.

    `unloadable` is a library that names the op. `promised_by` are the tables that `provide` it.
    """
    message = f"The model needs {op}, and no library of this project or this Python has it."
    fix = ""
    if unloadable:
        message = f"The model needs {op}. {unloadable} names it, but does not load."
        fix = f"`{shlex.join(['opbuild', 'doctor', str(unloadable)])}` says why."
    elif promised_by:
        fix = f"Run `{shlex.join(['opbuild', 'op', promised_by[0]])}`."
    elif _is_newer(model.saved_by, tensorflow.version):
        message += f" It may be an op of TensorFlow {model.saved_by}, which saved the model."
    return Finding(Code.OP_MISSING, message, fix, op=op)


def _is_newer(version: str, installed: str) -> bool:
    return version[:1].isdigit() and versions.release(version) > versions.release(installed)
