"""Ops as the report lists them."""

from collections.abc import Sequence

from opbuild.diagnose import kernels
from opbuild.model.facts import Argument, Builtins, Kernel, Load, Op
from opbuild.model.report import OpReport
from opbuild.tf import naming


def of_load(load: Load) -> tuple[OpReport, ...]:
    """A library's own ops, then those of TensorFlow that it only adds kernels to."""
    extended = [op for op in load.prior_ops if op.name not in (load.attempted or ())]
    return (
        *(_op(op, load.kernels, naming.function_name(op.name) in load.wrappers) for op in load.ops),
        *(_op(op, load.kernels, has_function=False) for op in extended),
    )


def of_builtins(facts: Builtins) -> tuple[OpReport, ...]:
    return tuple(_op(each.op, each.kernels, each.has_wrapper) for each in facts.ops if each.op)


def _op(op: Op, all_kernels: Sequence[Kernel], has_function: bool) -> OpReport:
    own = [kernel for kernel in all_kernels if kernel.op == op.name]
    attributes = [Argument(a.name, a.type) for a in op.attributes if not a.inferred]
    return OpReport(
        name=op.name,
        python=naming.function_name(op.name) if has_function else None,
        devices=tuple(sorted({kernel.device for kernel in own})),
        signature=f"({_arguments([*op.inputs, *attributes])}) -> ({_arguments(op.outputs)})",
        dtypes=kernels.covered_dtypes(op, own),
    )


def _arguments(arguments: Sequence[Argument]) -> str:
    return ", ".join(f"{argument.name}: {argument.type}" for argument in arguments)
