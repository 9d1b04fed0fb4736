"""Kernels checked against the definitions of their ops, without running either."""

import difflib
import itertools
from collections.abc import Iterator, Sequence

from opbuild.diagnose.formatting import listing
from opbuild.model.facts import Kernel, Op
from opbuild.model.findings import Code, Finding

_RUNS_ON_CPU = ("CPU", "DEFAULT")


def overlap(one: Kernel, other: Kernel) -> bool:
    """Whether some node could match both kernels."""
    if (one.op, one.device, one.label) != (other.op, other.device, other.label):
        return False
    shared = one.constraints.keys() & other.constraints.keys()
    return all(set(one.constraints[name]) & set(other.constraints[name]) for name in shared)


def describe(kernel: Kernel) -> str:
    parts = [f"device={kernel.device!r}", *([f"label={kernel.label!r}"] if kernel.label else [])]
    parts += [f"{name} in [{', '.join(types)}]" for name, types in kernel.constraints.items()]
    return " ".join(parts)


def covered_dtypes(op: Op, kernels: Sequence[Kernel]) -> dict[str, tuple[str, ...]]:
    """For each type attribute, the dtypes that some kernel takes; "any" where all are."""
    covered = {}
    for attribute in op.attributes:
        if attribute.type == "type":
            allowed = attribute.allowed_dtypes
            choices = [k.constraints.get(attribute.name, allowed or ("any",)) for k in kernels]
            taken = set(itertools.chain(*choices))
            covered[attribute.name] = tuple(t for t in allowed or sorted(taken) if t in taken)
    return covered


def check_op(op: Op, kernels: Sequence[Kernel], *, gpu_suffices: bool) -> Iterator[Finding]:
    """An op and all its kernels. Having none at all is for the caller to explain."""
    devices = (*_RUNS_ON_CPU, "GPU") if gpu_suffices else _RUNS_ON_CPU
    usable = [kernel for kernel in kernels if kernel.device in devices and not kernel.label]
    if not usable:
        yield Finding(
            Code.KERNEL_MISSING,
            f"{op.name} has no kernel that a plain call on the CPU can use. It has only: "
            f"{listing(map(describe, kernels))}.",
            f'Register one with Name("{op.name}").Device(DEVICE_CPU) and no Label().',
        )
        return
    invalid = list(check_kernels(op, kernels))
    yield from invalid
    covered = covered_dtypes(op, [k for k in usable if k.device in _RUNS_ON_CPU] or usable)
    for attribute in op.attributes if not invalid else ():
        taken = covered.get(attribute.name, attribute.allowed_dtypes)
        if uncovered := [dtype for dtype in attribute.allowed_dtypes if dtype not in taken]:
            yield Finding(
                Code.DTYPE_UNCOVERED,
                f"{op.name} allows {attribute.name} = {listing(uncovered)}, but has no kernel "
                "for that.",
                f"Register a kernel for each, or narrow the attribute {attribute.name}.",
            ).as_warning()


def check_kernels(op: Op, kernels: Sequence[Kernel]) -> Iterator[Finding]:
    attributes = [attribute.name for attribute in op.attributes]
    arguments = [argument.name for argument in (*op.inputs, *op.outputs)]
    for name in sorted({name for k in kernels for name in k.constraints} - set(attributes)):
        yield Finding(
            Code.KERNEL_INVALID,
            f"A kernel of {op.name} constrains the attribute '{name}', which the op does not have.",
            f"Constrain {listing(attributes)}." if attributes else "Remove the TypeConstraint.",
        )
    for name in sorted({name for k in kernels for name in k.host_memory} - set(arguments)):
        yield Finding(
            Code.KERNEL_INVALID,
            f'A kernel of {op.name} has HostMemory("{name}"), but the op has no such argument.',
            f"Name one of {listing(arguments)}.",
        )
    for one, other in itertools.combinations(kernels, 2):
        if one.priority == other.priority and overlap(one, other):
            yield Finding(
                Code.KERNEL_INVALID,
                f"Two kernels of {op.name} match the same call: {describe(one)}, and "
                f"{describe(other)}.",
                "Register each once, and give them constraints that exclude each other.",
            )
            return


def orphan(name: str, ops: Sequence[str]) -> Finding:
    lowered = {op.lower(): op for op in ops}
    close = difflib.get_close_matches(name.lower(), lowered, n=1)
    return Finding(
        Code.KERNEL_ORPHAN,
        f"The library has a kernel for {name}, but no op of that name is defined.",
        f'Did you mean Name("{lowered[close[0]]}")?'
        if close
        else f'Add the source that has REGISTER_OP("{name}") to the library.',
    )
