"""Findings about kernels: those that do not fit their op, and those that need CUDA."""

import difflib
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from opbuild.model import Code, Finding, listing
from opbuild.model.facts import Kernel, Op
from opbuild.tf import registrations
from opbuild.tools.cxx import sourcefile

_RUNS_ON_CPU = ("CPU", "DEFAULT")


def for_op(name: str, kernels: Iterable[Kernel]) -> list[Kernel]:
    """Return the kernels that implement one op."""
    return [kernel for kernel in kernels if kernel.op == name]


def overlap(one: Kernel, other: Kernel) -> bool:
    """Return whether some node could match both kernels."""
    if (one.op, one.device, one.label) != (other.op, other.device, other.label):
        return False
    for attribute in one.constraints.keys() & other.constraints.keys():
        if set(one.constraints[attribute]).isdisjoint(other.constraints[attribute]):
            return False
    return True


def overlapping_pairs(
    ones: Sequence[Kernel], others: Sequence[Kernel]
) -> list[tuple[Kernel, Kernel]]:
    """Return each pair of kernels, one from either side, that some node could match."""
    return [pair for pair in itertools.product(ones, others) if overlap(*pair)]


def describe(kernel: Kernel) -> str:
    """Return what a kernel matches: "device='CPU' T in [float32, int32]"."""
    parts = [f"device={kernel.device!r}"]
    if kernel.label:
        parts.append(f"label={kernel.label!r}")
    for attribute, dtypes in kernel.constraints.items():
        parts.append(f"{attribute} in [{', '.join(dtypes)}]")
    return " ".join(parts)


def covered_dtypes(op: Op, kernels: Sequence[Kernel]) -> dict[str, tuple[str, ...]]:
    """Return, for each type attribute, the dtypes that some kernel takes; "any" stands for all."""
    covered = {}
    for attribute in op.attributes:
        if attribute.type != "type":
            continue
        unconstrained = attribute.allowed_dtypes or ("any",)
        taken: set[str] = set()
        for kernel in kernels:
            taken.update(kernel.constraints.get(attribute.name, unconstrained))
        in_order = attribute.allowed_dtypes or sorted(taken)
        covered[attribute.name] = tuple(dtype for dtype in in_order if dtype in taken)
    return covered


def check_op(op: Op, kernels: Sequence[Kernel], *, gpu_suffices: bool) -> Iterator[Finding]:
    """Yield the findings for an op and all its kernels, of which there is at least one."""
    usable = _unlabelled(kernels, _RUNS_ON_CPU)
    if gpu_suffices and not usable:
        usable = _unlabelled(kernels, ["GPU"])
    if not usable:
        fix = f'Register one with Name("{op.name}").Device(DEVICE_CPU) and no Label().'
        if _unlabelled(kernels, ["GPU"]):
            fix += " For an op that is meant for the GPU alone, set cuda.enabled."
        yield Finding(
            Code.KERNEL_MISSING,
            f"{op.name} has no kernel that a plain call on the CPU can use. It has only: "
            f"{listing(map(describe, kernels))}.",
            fix,
        )
    elif invalid := list(check_kernels(op, kernels)):
        yield from invalid
    else:
        yield from _uncovered_dtypes(op, usable)


def check_kernels(op: Op, kernels: Sequence[Kernel]) -> Iterator[Finding]:
    """Yield a finding for each way in which kernels contradict their op, or each other."""
    yield from _unknown_names(op, kernels)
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
    """Return the finding for a kernel whose op is not defined. `ops` are the library's own."""
    by_lower_case = {op.lower(): op for op in ops}
    if close := difflib.get_close_matches(name.lower(), by_lower_case, n=1):
        fix = f'Did you mean Name("{by_lower_case[close[0]]}")?'
    else:
        fix = f'Add the source that has REGISTER_OP("{name}") to the library.'
    message = f"The library has a kernel for {name}, but no op of that name is defined."
    return Finding(Code.KERNEL_ORPHAN, message, fix)


def _unlabelled(kernels: Sequence[Kernel], devices: Sequence[str]) -> list[Kernel]:
    """Return the kernels that a plain call can use on these devices."""
    return [kernel for kernel in kernels if kernel.device in devices and not kernel.label]


def _uncovered_dtypes(op: Op, kernels: Sequence[Kernel]) -> Iterator[Finding]:
    covered = covered_dtypes(op, kernels)
    for attribute in op.attributes:
        taken = covered.get(attribute.name, attribute.allowed_dtypes)
        uncovered = [dtype for dtype in attribute.allowed_dtypes if dtype not in taken]
        if uncovered:
            yield Finding(
                Code.DTYPE_UNCOVERED,
                f"{op.name} allows {attribute.name} = {listing(uncovered)}, but has no kernel "
                "for that.",
                f"Register a kernel for each, or narrow the attribute {attribute.name}.",
            ).as_warning()


def _unknown_names(op: Op, kernels: Sequence[Kernel]) -> Iterator[Finding]:
    constrained: set[str] = set()
    in_host_memory: set[str] = set()
    for kernel in kernels:
        constrained.update(kernel.constraints)
        in_host_memory.update(kernel.host_memory)

    attributes = [attribute.name for attribute in op.attributes]
    fix = f"Constrain {listing(attributes)}." if attributes else "Remove the TypeConstraint."
    for name in sorted(constrained.difference(attributes)):
        yield Finding(
            Code.KERNEL_INVALID,
            f"A kernel of {op.name} constrains the attribute '{name}', which the op does not have.",
            fix,
        )

    arguments = [argument.name for argument in (*op.inputs, *op.outputs)]
    for name in sorted(in_host_memory.difference(arguments)):
        yield Finding(
            Code.KERNEL_INVALID,
            f'A kernel of {op.name} has HostMemory("{name}"), but the op has no such argument.',
            f"Name one of {listing(arguments)}.",
        )


def with_cuda_fix(finding: Finding, sources: Mapping[str, str]) -> Finding:
    """Return a finding with the fix to turn CUDA on, if one of the sources' texts shows that."""
    for name, text in sources.items():
        skipped = sourcefile.without_comments(text)
        place = f"{name} is a CUDA source"
        if not sourcefile.is_cuda(name):
            skipped = registrations.only_with_cuda(skipped)
            place = f"{name} has that under GOOGLE_CUDA"
        if _would_supply(skipped, finding):
            return replace(finding, fix=f"{place}. Set cuda.enabled.")
    return finding


def _would_supply(text: str, finding: Finding) -> bool:
    subject = set(re.findall(r"[\w>]+", finding.message.partition(". ")[0]))
    if finding.code is Code.NO_OPS:
        return bool(registrations.ops(text))
    if finding.code in (Code.OP_MISSING, Code.KERNEL_ORPHAN):
        return not subject.isdisjoint(registrations.ops(text))
    if finding.code is Code.KERNEL_MISSING:
        return not subject.isdisjoint(kernel.op for kernel in registrations.kernels(text))
    return False
