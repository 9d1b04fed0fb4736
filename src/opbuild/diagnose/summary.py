"""Builds the list of ops that the report shows."""

from collections.abc import Sequence

from opbuild.diagnose import kernels
from opbuild.model.facts import Argument, Attribute, Builtins, Kernel, Load, Op
from opbuild.model.report import OpReport
from opbuild.tf import naming


def of_load(load: Load) -> tuple[OpReport, ...]:
    """Describe the ops that a library defines, then TensorFlow's ops that it adds kernels to."""
    reports = []
    for op in load.ops:
        has_function = naming.function_name(op.name) in load.wrappers
        reports.append(_report(op, load.kernels, has_function))
    for op in load.prior_ops:
        if not load.redefines(op):
            reports.append(_report(op, load.kernels, has_function=False))
    return tuple(reports)


def of_builtins(facts: Builtins) -> tuple[OpReport, ...]:
    """Describe the built-in ops, skipping any that the installed TensorFlow does not define."""
    reports = []
    for builtin in facts.ops:
        if builtin.op:
            reports.append(_report(builtin.op, builtin.kernels, builtin.has_wrapper))
    return tuple(reports)


def _report(op: Op, all_kernels: Sequence[Kernel], has_function: bool) -> OpReport:
    own_kernels = kernels.for_op(op.name, all_kernels)
    return OpReport(
        name=op.name,
        python=naming.function_name(op.name) if has_function else None,
        devices=tuple(sorted({kernel.device for kernel in own_kernels})),
        signature=_signature(op),
        dtypes=kernels.covered_dtypes(op, own_kernels),
    )


def _signature(op: Op) -> str:
    """Return an op's parameters and outputs: "(x: T, n: int) -> (y: T)"."""
    attributes = [attribute for attribute in op.attributes if not attribute.inferred]
    return f"({_arguments([*op.inputs, *attributes])}) -> ({_arguments(op.outputs)})"


def _arguments(arguments: Sequence[Argument | Attribute]) -> str:
    return ", ".join(f"{argument.name}: {argument.type}" for argument in arguments)
