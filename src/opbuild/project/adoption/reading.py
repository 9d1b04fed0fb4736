"""What one source file registers and includes, read from its raw or preprocessed text."""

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
    """The facts that `init` has read from one source file."""

    ops: Sequence[str]
    kernels: Sequence[KernelRegistration]
    headers: Collection[str]
    """The project's files that the source includes."""
    include_dirs: Sequence[str]
    uses_openmp: bool
    is_program: bool
    """Whether the source is a test or has a `main` function."""
    only_with_cuda: bool = False
    """Whether all of the source's ops and kernels are left out because CUDA is off."""
    lacks_cuda: bool = False
    """Whether the source cannot be compiled because CUDA is off."""
    quote_dirs: Sequence[str] = ()
    """Folders for -iquote. In `include_dirs` they would shadow a system header."""
    defines: list[str] = field(default_factory=list)
    """The macros from a build file that a trial compile showed the source to need."""


def may_register(project: CxxFiles, source: str) -> bool:
    return project.mentions(source, registrations.MARKER)


def of_text(project: CxxFiles, source: str, *, with_cuda: bool) -> Reading:
    """Read a source without a compiler: macros are not expanded, and every #if branch counts."""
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


def with_cuda_registrations(reading: Reading, text: str) -> Reading:
    """Add the ops and kernels inside `#if GOOGLE_CUDA` to what was found with CUDA off."""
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
    """Describe a source from `text`: its code and the code of the project headers it includes."""
    spelled = [include.name for include in sourcefile.includes(project.text(source))]
    return Reading(
        ops=registrations.ops(text),
        kernels=registrations.kernels(text),
        headers=set(included),
        include_dirs=include_dirs,
        uses_openmp=bool(_OPENMP.search(text)),
        is_program=bool(_PROGRAM.search(text)) or any(map(_TEST_FRAMEWORK.match, spelled)),
    )
