"""Findings about the files that `doctor` is given: archives, Keras models and Lite models."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from opbuild.model import Code, Finding, TensorFlow, listing, tail
from opbuild.model.deployment import KerasModel, KerasObject
from opbuild.tf import lite_file, versions

_ACCEPTED = "an op library, a wheel, a SavedModel, or a .keras or .tflite file"
_NO_FLEX = "Select TensorFlow op"


def unknown_kind(path: Path, defect: str) -> Finding:
    """Return the error for a file of no known kind. `defect` is like "is not an ELF file"."""
    return Finding(Code.NOT_A_LIBRARY, f"{path} {defect}.", f"Pass the path of {_ACCEPTED}.")


def archive(path: Path) -> Finding:
    message = f"{path} is an archive or a compressed file, but not a wheel or a .keras file."
    fix = (
        f"Unpack it, and pass the path of {_ACCEPTED}. "
        "If it is an sdist, `pip install` builds its ops."
    )
    return Finding(Code.NOT_A_LIBRARY, message, fix)


def damaged(path: Path, kind: str, reason: str) -> Finding:
    """Return the error for a file that cannot be read as a `kind`, such as "a wheel"."""
    message = f"{path} is damaged, or is not {kind}."
    return Finding(Code.CONFIG_INVALID, message, detail=tail(reason, 3))


def with_git_lfs_fix(finding: Finding) -> Finding:
    message = f"{finding.message} It is a Git LFS pointer, not the file itself."
    return Finding(finding.code, message, "Run `git lfs pull` in its repository.")


def too_large(path: Path, reason: str, fix: str = "") -> Finding:
    return Finding(Code.CONFIG_INVALID, f"{path} is too large: {reason}.", fix)


def keras_module_missing(module: str, objects: Sequence[KerasObject], python: Path) -> Finding:
    names = listing(each.name for each in objects)
    message = f"The model needs {names} from the module {module}, which {python} cannot import."
    fix = (
        f"Install the package that has {module}, or add its folder to PYTHONPATH. "
        "Import it before you load the model."
    )
    return Finding(Code.DEPENDENCY_MISSING, message, fix)


def keras_import_missing(module: str, missing: Sequence[str]) -> Finding:
    """Warn about imports that cannot succeed. They may be in code that never runs."""
    message = f"The module {module} imports {listing(missing)}, which this Python does not have."
    fix = "If the model's layers need that code or its ops, install the package that has it."
    return Finding(Code.DEPENDENCY_MISSING, message, fix).as_warning()


def keras_objects_unplaced(objects: Sequence[KerasObject]) -> Finding:
    """Warn about objects that came from the saving script itself, or from an unnamed module."""
    message = (
        f"The model needs {listing(each.name for each in objects)}, but names no module to import "
        "for that code. So opbuild cannot tell which ops the code calls."
    )
    fix = "Define or import that code before you load the model, or pass it in `custom_objects`."
    return Finding(Code.DEPENDENCY_MISSING, message, fix).as_warning()


def keras_obstacles(model: KerasModel, installed: str | None) -> Iterator[Finding]:
    """Yield why Keras cannot load the model. `installed` is the `keras` package's version."""
    if versions.release(model.saved_by)[0] >= 3 > versions.release(installed or "")[0]:
        has = f"Keras {installed}" if installed else "no keras package"
        message = f"Keras {model.saved_by} saved the model, but this Python has {has}."
        yield Finding(Code.TENSORFLOW_MISMATCH, message, "Use TensorFlow 2.16 or later.")
    if model.has_lambda:
        message = "The model contains the bytecode of a Python lambda, which Keras will not load."
        fix = "If you trust the file, load it with safe_mode=False."
        yield Finding(Code.LOAD_FAILED, message, fix).as_warning()


def lite_kernel_missing(op: str) -> Finding:
    message = (
        f"The model needs the custom op {op}, for which the Lite interpreter has no kernel. "
        "The interpreter does not use the kernels of a TensorFlow op library, even a loaded one."
    )
    fix = (
        f"Register a Lite kernel for {op} with the interpreter. Or convert the model again with "
        f"SELECT_TF_OPS, and with {op} in target_spec.experimental_select_user_tf_ops."
    )
    return Finding(Code.OP_MISSING, message, fix, op=op)


def lite_refused(ops: Sequence[str], error: str, tensorflow: TensorFlow) -> Finding:
    """Explain an error of the Lite interpreter. `ops` are the model's custom ops."""
    interpreter = f"The Lite interpreter of TensorFlow {tensorflow.version}"
    if _NO_FLEX not in error:
        return Finding(Code.LOAD_FAILED, f"{interpreter} rejects the model.", detail=tail(error, 3))
    flex = listing(op for op in ops if op.startswith(lite_file.FLEX_PREFIX))
    message = f"{interpreter} has no Flex delegate, which the model needs for {flex}."
    fix = "Use an interpreter that has the delegate, such as the one in TensorFlow 2.18."
    return Finding(Code.OP_MISSING, message, fix)
