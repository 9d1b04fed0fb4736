"""Findings for kernels that are missing, do not match their op's definition, or need CUDA."""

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
    return [kernel for kernel in kernels if kernel.op == name]


def overlap(one: Kernel, other: Kernel) -> bool:
    """Return whether the same call of an op could match both kernels."""
    if (one.op, one.device, one.label) != (other.op, other.device, other.label):
        return False
    for attribute in one.constraints.keys() & other.constraints.keys():
        if set(one.constraints[attribute]).isdisjoint(other.constraints[attribute]):
            return False
    return True


def overlapping_pairs(
    ones: Sequence[Kernel], others: Sequence[Kernel]
) -> list[tuple[Kernel, Kernel]]:
    """Return the pairs of kernels, one from each list, that could match the same call."""
    return [pair for pair in itertools.product(ones, others) if overlap(*pair)]


def describe(kernel: Kernel) -> str:
    """Describe the calls that a kernel matches: "device='CPU' T in [float32, int32]"."""
    parts = [f"device={kernel.device!r}"]
    if kernel.label:
        parts.append(f"label={kernel.label!r}")
    for attribute, dtypes in kernel.constraints.items():
        parts.append(f"{attribute} in [{', '.join(dtypes)}]")
    return " ".join(parts)


def covered_dtypes(op: Op, kernels: Sequence[Kernel]) -> dict[str, tuple[str, ...]]:
    """Map each type attribute to the dtypes that have a kernel. "any" means every dtype."""
    covered = {}
    for attribute in op.attributes:
        if attribute.type != "type":
            continue
        unconstrained = attribute.allowed_dtypes or ("any",)
        supported: set[str] = set()
        for kernel in kernels:
            supported.update(kernel.constraints.get(attribute.name, unconstrained))
        in_order = attribute.allowed_dtypes or sorted(supported)
        covered[attribute.name] = tuple(dtype for dtype in in_order if dtype in supported)
    return covered


def check_op(op: Op, kernels: Sequence[Kernel], *, allows_gpu_only: bool) -> Iterator[Finding]:
    """Check that an op's kernels are usable, valid and cover its dtypes. `kernels` is not empty."""
    usable = _unlabelled(kernels, _RUNS_ON_CPU)
    if allows_gpu_only and not usable:
        usable = _unlabelled(kernels, ["GPU"])
    if not usable:
        fix = f'Register a kernel with Name("{op.name}").Device(DEVICE_CPU) and no Label().'
        if _unlabelled(kernels, ["GPU"]):
            fix += " If the op is meant to run only on a GPU, set cuda.enabled."
        yield Finding(
            Code.KERNEL_MISSING,
            f"{op.name} has no kernel that an ordinary call on the CPU can use. Its kernels are: "
            f"{listing(map(describe, kernels))}.",
            fix,
        )
    elif invalid := list(check_kernels(op, kernels)):
        yield from invalid
    else:
        yield from _uncovered_dtypes(op, usable)


def check_kernels(op: Op, kernels: Sequence[Kernel]) -> Iterator[Finding]:
    """Yield an error for each kernel that conflicts with the op's definition or another kernel."""
    yield from _unknown_names(op, kernels)
    for one, other in itertools.combinations(kernels, 2):
        if one.priority == other.priority and overlap(one, other):
            yield Finding(
                Code.KERNEL_INVALID,
                f"Two kernels of {op.name} match the same call: {describe(one)}, and "
                f"{describe(other)}.",
                "Register each kernel only once, with type constraints that do not overlap.",
            )
            return


def orphan(name: str, ops: Sequence[str]) -> Finding:
    """Return the error for a kernel of the undefined op `name`. `ops` lists the library's ops."""
    by_lower_case = {op.lower(): op for op in ops}
    if close := difflib.get_close_matches(name.lower(), by_lower_case, n=1):
        fix = f'Did you mean Name("{by_lower_case[close[0]]}")?'
    else:
        fix = f'Add the source file that contains REGISTER_OP("{name}") to the library.'
    message = f"The library has a kernel for {name}, but no op of that name is defined."
    return Finding(Code.KERNEL_ORPHAN, message, fix)


def _unlabelled(kernels: Sequence[Kernel], devices: Sequence[str]) -> list[Kernel]:
    """Return the kernels for these devices that have no Label(). Ordinary calls use only these."""
    return [kernel for kernel in kernels if kernel.device in devices and not kernel.label]


def _uncovered_dtypes(op: Op, kernels: Sequence[Kernel]) -> Iterator[Finding]:
    covered = covered_dtypes(op, kernels)
    for attribute in op.attributes:
        supported = covered.get(attribute.name, attribute.allowed_dtypes)
        uncovered = [dtype for dtype in attribute.allowed_dtypes if dtype not in supported]
        if uncovered:
            yield Finding(
                Code.DTYPE_UNCOVERED,
                f"{op.name} allows {attribute.name} = {listing(uncovered)}, but no kernel "
                "is registered for those types.",
                f"Register a kernel for each type, or allow fewer types for {attribute.name}.",
            ).as_warning()


def _unknown_names(op: Op, kernels: Sequence[Kernel]) -> Iterator[Finding]:
    constrained: set[str] = set()
    in_host_memory: set[str] = set()
    for kernel in kernels:
        constrained.update(kernel.constraints)
        in_host_memory.update(kernel.host_memory)

    attributes = [attribute.name for attribute in op.attributes]
    fix = "Remove the TypeConstraint."
    if attributes:
        fix = f"In TypeConstraint, use one of the op's attributes: {listing(attributes)}."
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
            f"In HostMemory, use one of the op's inputs or outputs: {listing(arguments)}.",
        )


def with_cuda_fix(finding: Finding, sources: Mapping[str, str]) -> Finding:
    """Change the fix to "Set cuda.enabled" if the missing op or kernel is in CUDA-only code.

    `sources` maps the name of each source file to its text.
    """
    for name, text in sources.items():
        cuda_only = sourcefile.without_comments(text)
        place = f"{name} is a CUDA source"
        if not sourcefile.is_cuda(name):
            cuda_only = registrations.only_with_cuda(cuda_only)
            place = f"{name} has the registration inside `#if GOOGLE_CUDA`"
        if _registers_what_is_missing(cuda_only, finding):
            return replace(finding, fix=f"{place}. Set cuda.enabled.")
    return finding


def _registers_what_is_missing(text: str, finding: Finding) -> bool:
    # `Finding.op` is documented as null for these findings. Their first sentence names the op.
    subject = set(re.findall(r"[\w>]+", finding.message.partition(". ")[0]))
    if finding.code is Code.NO_OPS:
        return bool(registrations.ops(text))
    if finding.code in (Code.OP_MISSING, Code.KERNEL_ORPHAN):
        return not subject.isdisjoint(registrations.ops(text))
    if finding.code is Code.KERNEL_MISSING:
        return not subject.isdisjoint(kernel.op for kernel in registrations.kernels(text))
    return False
