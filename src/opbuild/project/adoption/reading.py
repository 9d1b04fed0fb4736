"""What one source holds, by its text alone or by the preprocessor's."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from opbuild.project.cxx_files import CxxFiles
from opbuild.tf import headers, registrations
from opbuild.tf.registrations import KernelRegistration
from opbuild.tools.cxx import preamble, sourcefile

_PROGRAM = re.compile(r"\bint\s+main\s*\(|^\s*TEST(_[FP])?\s*\(", re.MULTILINE)
_OPENMP = re.compile(r"#\s*pragma\s+omp\b|\bomp_\w+\s*\(")
_TEST_FRAMEWORK = re.compile(r"g(test|mock)/|catch2?[./]|benchmark/|.*platform/test\w*\.h")


@dataclass(frozen=True)
class Reading:
    ops: Sequence[str]
    kernels: Sequence[KernelRegistration]
    headers: Collection[str]
    """The project's files that it includes."""
    include_dirs: Sequence[str]
    uses_openmp: bool
    is_program: bool
    """Whether it is a test, or has a `main`."""
    only_with_cuda: bool = False
    """Whether all that it registers is left out, as CUDA is off."""
    lacks_cuda: bool = False
    """Whether it cannot be compiled, as CUDA is off."""
    quote_dirs: Sequence[str] = ()
    """Its folders for -iquote: as `include_dirs`, they would hide a header of the system's."""
    defines: list[str] = field(default_factory=list)
    """The macros from a build file without which it does not compile. A compile finds them."""


def may_register(project: CxxFiles, source: str) -> bool:
    return project.mentions(source, registrations.SIGN)


def of_text(project: CxxFiles, source: str, *, with_cuda: bool) -> Reading:
    """Read a source without a compiler. That sees through no macro, and takes every branch."""
    included = project.headers(source)
    include_dirs = sorted(set(filter(None, included.values())))
    text = project.text(source)
    reading = of_own_text(project, source, text, included, include_dirs)
    if with_cuda:
        return reading
    if sourcefile.is_cuda(source):
        return replace(reading, only_with_cuda=True)
    unconditional = [include.name for include in preamble.unconditional_includes(text)]
    return replace(reading, lacks_cuda=any(map(headers.is_of_cuda, unconditional)))


def with_what_cuda_adds(reading: Reading, text: str) -> Reading:
    """Return a reading that was made with CUDA off, with what stands under `#if GOOGLE_CUDA`."""
    guarded = registrations.only_with_cuda(text)
    ops = registrations.ops(guarded)
    kernels = [replace(kernel, is_for_gpu=True) for kernel in registrations.kernels(guarded)]
    if (ops or kernels) and not (reading.ops or reading.kernels):
        return replace(reading, ops=ops, kernels=kernels, only_with_cuda=True)
    return replace(reading, kernels=[*reading.kernels, *kernels])


def of_own_text(
    project: CxxFiles,
    source: str,
    text: str,
    included: Collection[str],
    include_dirs: Sequence[str],
) -> Reading:
    """Read the text that a source and the project's headers come to."""
    spelled = [include.name for include in sourcefile.includes(project.text(source))]
    return Reading(
        ops=registrations.ops(text),
        kernels=registrations.kernels(text),
        headers=set(included),
        include_dirs=include_dirs,
        uses_openmp=bool(_OPENMP.search(text)),
        is_program=bool(_PROGRAM.search(text)) or any(map(_TEST_FRAMEWORK.match, spelled)),
    )
