"""Finds which part of a built-in op is missing: its definition, kernel, wrapper or export."""

from collections.abc import Iterator

from opbuild.diagnose import kernels
from opbuild.model import Code, Finding, listing
from opbuild.model.facts import BuiltinOp, Builtins
from opbuild.tf import naming


def diagnose(facts: Builtins, *, allows_gpu_only: bool) -> Iterator[Finding]:
    """Yield findings for the ops that should be compiled into the installed TensorFlow."""
    for builtin in facts.ops:
        yield from _check_op(builtin, allows_gpu_only)
    # A missing wrapper already explains a missing export, so do not report both.
    if all(builtin.has_wrapper for builtin in facts.ops):
        for name in facts.missing_names:
            yield _export_missing(name, facts)


def _check_op(builtin: BuiltinOp, allows_gpu_only: bool) -> Iterator[Finding]:
    if builtin.op is None:
        yield _definition_missing(builtin)
        return
    if builtin.kernels:
        yield from kernels.check_op(builtin.op, builtin.kernels, allows_gpu_only=allows_gpu_only)
    else:
        yield _kernel_missing(builtin.name)
    if not builtin.has_wrapper:
        yield _wrapper_missing(builtin.name)


def _definition_missing(builtin: BuiltinOp) -> Finding:
    message = f"The definition is missing: the installed TensorFlow has no op {builtin.name}."
    if builtin.similar:
        message += f" Ops with similar names: {listing(builtin.similar)}."
    return Finding(
        Code.OP_MISSING,
        message,
        f'Put REGISTER_OP("{builtin.name}") in an existing tensorflow/core/ops/*_ops.cc, or add '
        "its file to tf_gen_op_libs and to //tensorflow/core:ops.",
    )


def _kernel_missing(name: str) -> Finding:
    return Finding(
        Code.KERNEL_MISSING,
        f"The kernel is missing: {name} is defined, but the build includes no kernel for it.",
        "Add a tf_kernel_library rule to tensorflow/core/kernels/BUILD. List that rule in a "
        "group that //tensorflow/core:all_kernels depends on, such as :math.",
    )


def _wrapper_missing(name: str) -> Finding:
    message = f"The wrapper is missing: {name} is defined, but has no generated Python function."
    if naming.is_reserved(naming.function_name(name)):
        fix = "Rename the op: its Python name is a reserved word."
    else:
        fix = (
            "Add a tf_gen_op_wrapper_private_py rule for the op's file, and check that the op's "
            "api_def does not say `visibility: SKIP`."
        )
    return Finding(Code.PYTHON_NAME, message, fix)


def _export_missing(name: str, facts: Builtins) -> Finding:
    existing: list[str] = []
    exported: list[str] = []
    for builtin in facts.ops:
        exported += builtin.exported_as
        existing += builtin.exported_as
        if builtin.has_wrapper:
            existing.append(f"tf.raw_ops.{naming.raw_name(builtin.name)}")
    message = f"{name} does not exist. These names do exist: {listing(existing)}."
    if exported:
        fix = f"Use {exported[0]}, or export {name} with an endpoint in the op's api_def."
        return Finding(Code.PYTHON_NAME, message, fix)
    return Finding(
        Code.PYTHON_NAME,
        f"The export is missing: {message}",
        "Remove `visibility: HIDDEN` from the op's api_def, or write a wrapper with @tf_export.",
    )
