"""What a -march value means to a compiler, and whether this machine can run the result."""

import os
import re
import shlex
from dataclasses import dataclass
from itertools import pairwise

from opbuild.engine.process import Completed, Run
from opbuild.tools.cxx.compiler import Compiler

NATIVE = "native"

_PREPROCESS_NOTHING = ("-x", "c", "-E", os.devnull)
# The instruction sets that a compiler uses unasked. A level may also list some, such as SGX, that
# no ordinary code has and that virtual machines hide.
_INSTRUCTION_SET = re.compile(
    r"^#define __(S?SSE\w*?|AVX\w*?|FMA4?|F16C|BMI2?|LZCNT|POPCNT|MOVBE|GFNI|XOP|TBM|APX_F"
    r"|ARM_FEATURE_(?:ATOMICS|DOTPROD|FP16\w*|MATMUL_INT8|BF16|QRDMX|RCPC|SVE2?))(?:__)? \d",
    re.MULTILINE,
)


class UnknownCpuError(Exception):
    """Raised with a compiler's output, when it does not know a -march value."""


@dataclass(frozen=True)
class CpuLevel:
    """A -march value, in a form that means the same on every machine."""

    name: str
    flags: tuple[str, ...]
    missing: tuple[str, ...] = ()
    """The instruction sets that it has, and this machine lacks."""


def resolve(march: str, compiler: Compiler, run: Run) -> CpuLevel:
    """Ask a compiler about a -march value."""
    if march == NATIVE:
        return _native(run(compiler.command([f"-march={NATIVE}", "-###", *_PREPROCESS_NOTHING])))
    wanted = _instruction_sets(march, compiler, run)
    try:
        present = _instruction_sets(NATIVE, compiler, run)
    except UnknownCpuError:  # This compiler cannot tell what the machine has.
        present = wanted
    return CpuLevel(march, (f"-march={march}",), tuple(sorted(wanted - present)))


def _instruction_sets(march: str, compiler: Compiler, run: Run) -> set[str]:
    done = run(compiler.command([f"-march={march}", "-dM", *_PREPROCESS_NOTHING]))
    if not done.ok:
        raise UnknownCpuError(done.output)
    return set(_INSTRUCTION_SET.findall(done.output))


def _native(done: Completed) -> CpuLevel:
    """Return the flags that the driver hands to the compiler proper, in place of `native`."""
    calls = re.findall(r"^ \S*cc1\S* .*|^ .* \"-cc1\" .*", done.output, re.MULTILINE)
    if not (done.ok and calls):
        raise UnknownCpuError(done.output)
    words = shlex.split(calls[0])
    name = NATIVE
    flags: list[str] = []
    for word, following in pairwise([*words, ""]):
        if word in ("-target-cpu", "-target-feature"):  # clang's
            flags += ["-Xclang", word, "-Xclang", following]
        elif word.startswith("-m") and "-cc1" not in words:  # gcc's
            flags.append(word)
        if word == "-target-cpu":
            name = following
        elif word.startswith("-march="):
            name = word.removeprefix("-march=")
    return CpuLevel(name, tuple(flags))
