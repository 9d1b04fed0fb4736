"""Which link is missing for an op compiled into TensorFlow: definition, kernel, wrapper, export."""

from collections.abc import Iterator

from opbuild.diagnose import kernels
from opbuild.diagnose.formatting import listing
from opbuild.model.facts import BuiltinOp, Builtins
from opbuild.model.findings import Code, Finding
from opbuild.tf import naming


def diagnose(facts: Builtins, *, gpu_suffices: bool) -> Iterator[Finding]:
    for builtin in facts.ops:
        yield from _chain(builtin, gpu_suffices)
    wrapped = [builtin for builtin in facts.ops if builtin.has_wrapper]
    for name in facts.missing_names if len(wrapped) == len(facts.ops) else ():
        yield _not_exported(name, wrapped)


def _chain(builtin: BuiltinOp, gpu_suffices: bool) -> Iterator[Finding]:
    name = builtin.name
    if builtin.op is None:
        similar = f" It has {listing(builtin.similar)}." if builtin.similar else ""
        yield Finding(
            Code.OP_MISSING,
            f"The definition is missing: the installed TensorFlow has no op {name}.{similar}",
            f'Put REGISTER_OP("{name}") in an existing tensorflow/core/ops/*_ops.cc, or add its '
            "file to tf_gen_op_libs and to //tensorflow/core:ops.",
        )
        return
    if builtin.kernels:
        yield from kernels.check_op(builtin.op, builtin.kernels, gpu_suffices=gpu_suffices)
    else:
        yield Finding(
            Code.KERNEL_MISSING,
            f"The kernel is missing: {name} is defined, but no kernel for it is in the build.",
            "Give it a tf_kernel_library in tensorflow/core/kernels/BUILD, and list that in a "
            "group that //tensorflow/core:all_kernels reaches, such as :math.",
        )
    if not builtin.has_wrapper:
        fix = "Give its file a tf_gen_op_wrapper_private_py rule, and check that its api_def "
        fix += "does not say `visibility: SKIP`."
        yield Finding(
            Code.PYTHON_NAME,
            f"The wrapper is missing: {name} is defined, but no Python was generated for it.",
            "Rename the op: its Python name is a reserved word."
            if naming.is_reserved(naming.function_name(name))
            else fix,
        )


def python_names(builtin: BuiltinOp) -> list[str]:
    raw = [f"tf.raw_ops.{naming.raw_name(builtin.name)}"] if builtin.has_wrapper else []
    return [*builtin.exported_as, *raw]


def _not_exported(name: str, ops: list[BuiltinOp]) -> Finding:
    existing = listing(each for builtin in ops for each in python_names(builtin))
    if exported := [each for builtin in ops for each in builtin.exported_as]:
        fix = f"Use {exported[0]}, or export {name} with an endpoint in the op's api_def."
        return Finding(Code.PYTHON_NAME, f"{name} does not exist. What exists: {existing}.", fix)
    return Finding(
        Code.PYTHON_NAME,
        f"The export is missing: {name} does not exist. What exists: {existing}.",
        "Remove `visibility: HIDDEN` from the op's api_def, or write a wrapper with @tf_export.",
    )
