"""Findings about a SavedModel."""

import shlex
from collections.abc import Collection, Sequence
from pathlib import Path

from opbuild.model import Code, Finding, TensorFlow, listing, tail
from opbuild.tf import versions


def not_a_model(folder: Path, models_inside: Sequence[Path]) -> Finding:
    """Return the error for a folder that has no SavedModel. Suggest a subfolder that has one.

    TensorFlow Serving keeps each version of a model in a subfolder.
    """
    fix = "Pass the folder that tf.saved_model.save wrote, or the path of a file."
    if models_inside:
        fix = f"Run `{shlex.join(['opbuild', 'doctor', str(models_inside[-1])])}`."
    return Finding(Code.NOT_A_LIBRARY, f"{folder} is a folder with no saved_model.pb.", fix)


def chunked_is_refused(file: Path, refusal: str, tensorflow: TensorFlow) -> Finding:
    message = (
        f"{file} is a chunked SavedModel. tf.saved_model.load in TensorFlow {tensorflow.version} "
        "does not read that format."
    )
    fix = "Save the model again without experimental_image_format."
    return Finding(Code.LOAD_FAILED, message, fix, tail(refusal, 3))


def checkpoint_missing(index: Path) -> Finding:
    message = f"The model's checkpoint is incomplete: {index} does not exist."
    return Finding(Code.LOAD_FAILED, message, "Copy the whole folder that the model was saved to.")


def op_missing(
    op: str,
    saved_by: str,
    tensorflow: TensorFlow,
    unloadable: Path | None,
    promised_by: Sequence[str],
    unbuilt: Collection[str],
) -> Finding:
    """Return the error for an op that the model uses but no library provides.

    `unloadable` is a library that contains the op's name but fails to load. `promised_by` names
    the libraries that list the op in `provides`. `unbuilt` names the libraries not yet built.
    """
    message = f"The model needs {op}, but no library in this project or this Python provides it."
    fix = ""
    if unloadable:
        message = f"The model needs {op}. {unloadable} mentions that op, but fails to load."
        fix = f"Run `{shlex.join(['opbuild', 'doctor', str(unloadable)])}` to see why."
    elif promised_by:
        fix = f"Run `{shlex.join(['opbuild', 'op', promised_by[0]])}`."
    elif unbuilt:
        message = f"The model needs {op}, but none of the libraries built so far provides it."
        fix = f"If the op is in {listing(unbuilt)}, run `opbuild all`."
    elif _is_newer(saved_by, tensorflow.version):
        message += f" The op may be part of TensorFlow {saved_by}, which saved the model."
    return Finding(Code.OP_MISSING, message, fix, op=op)


def _is_newer(version: str, installed: str) -> bool:
    return version[:1].isdigit() and versions.release(version) > versions.release(installed)
