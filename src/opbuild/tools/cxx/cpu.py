"""Resolving a -march value, and checking whether this machine can run code built with it."""

import os
import re
import shlex
from dataclasses import dataclass
from itertools import pairwise

from opbuild.engine.api import Completed, Run, digest_of
from opbuild.tools import machine
from opbuild.tools.cxx.compiler import Compiler

NATIVE = "native"

_PREPROCESS_NOTHING = ("-x", "c", "-E", os.devnull)
# The instruction sets that a compiler uses in ordinary code. A -march value may enable others, such
# as SGX, which ordinary code never uses and which virtual machines hide.
_INSTRUCTION_SET = re.compile(
    r"^#define __(S?SSE\w*?|AVX\w*?|FMA4?|F16C|BMI2?|LZCNT|POPCNT|MOVBE|GFNI|XOP|TBM|APX_F"
    r"|ARM_FEATURE_(?:ATOMICS|DOTPROD|FP16\w*|MATMUL_INT8|BF16|QRDMX|RCPC|SVE2?))(?:__)? \d",
    re.MULTILINE,
)

# The features in /proc/cpuinfo that are instruction sets. The others vary with the Linux version.
_CPUINFO_INSTRUCTION_SET = re.compile(
    r"s?sse|avx|amx|apx|fma|f16c|bmi|abm|adx|popcnt|movbe|gfni|v?aes|sha|v?pclmul|xop|tbm"
    r"|asimd|sve|sme|atomics|bf16|i8mm|fphp|crc32|lrcpc"
)
# Maps a feature's name in /proc/cpuinfo to its name in the compiler's -m flag.
_X86_FLAGS = {"sse4_2": "sse4.2", "bmi1": "bmi", "abm": "lzcnt"}
_X86_FLAGS |= {name: name for name in ("popcnt", "avx", "avx2", "fma", "f16c", "bmi2", "movbe")}
_X86_FLAGS |= {f"avx512{part}": f"avx512{part}" for part in ("f", "cd", "bw", "dq", "vl")}


class UnknownCpuError(Exception):
    """Raised when a compiler rejects a -march value. The message is the compiler's output."""


@dataclass(frozen=True)
class CpuLevel:
    """What a -march value means on this machine."""

    march: str
    name: str
    """The same as `march`, except that `native` is replaced by the CPU's name."""
    expansion: str | None = None
    """For `native`, a hash of the CPU's features. It tells CPUs apart in a step's key."""
    missing: tuple[str, ...] = ()
    """The instruction sets that this -march value enables but this machine does not support."""

    @property
    def flags(self) -> tuple[str, ...]:
        return (f"-march={self.march}",)


def resolve(march: str, compiler: Compiler, run: Run) -> CpuLevel:
    """Ask a compiler about a -march value."""
    if march == NATIVE:
        return _native(run(compiler.command([f"-march={NATIVE}", "-###", *_PREPROCESS_NOTHING])))
    wanted = _instruction_sets(march, compiler, run)
    try:
        present = _instruction_sets(NATIVE, compiler, run)
    except UnknownCpuError:  # This compiler cannot detect the machine's CPU.
        present = wanted
    return CpuLevel(march, march, missing=tuple(sorted(wanted - present)))


def resolve_without_compiler(march: str) -> CpuLevel:
    """Describe a -march value for a compiler that Bazel has not downloaded yet."""
    if march != NATIVE:
        return CpuLevel(march, march)
    model = machine.cpu_model()
    features = list(filter(_CPUINFO_INSTRUCTION_SET.match, machine.cpu_features().split()))
    return CpuLevel(NATIVE, model or NATIVE, digest_of([model, features]))


def native_flags_for_remote() -> list[str] | None:
    """Return -m flags that replace -march=native when the compiler runs on another machine.

    Every gcc and clang that can build TensorFlow supports them. Return None if this CPU is not x86.
    """
    features = machine.cpu_features().split()
    return [f"-m{name}" for feature, name in _X86_FLAGS.items() if feature in features] or None


def _instruction_sets(march: str, compiler: Compiler, run: Run) -> set[str]:
    done = run(compiler.command([f"-march={march}", "-dM", *_PREPROCESS_NOTHING]))
    if not done.ok:
        raise UnknownCpuError(done.output)
    return set(_INSTRUCTION_SET.findall(done.output))


def _native(done: Completed) -> CpuLevel:
    """Read the options that -march=native expands to from the compiler's `-###` output."""
    calls = re.findall(r"^ \S*cc1\S* .*|^ .* \"-cc1\" .*", done.output, re.MULTILINE)
    if not (done.ok and calls):
        raise UnknownCpuError(done.output)
    words = shlex.split(calls[0])
    name = NATIVE
    expansion = []
    for word, following in pairwise([*words, ""]):
        if word in ("-target-cpu", "-target-feature", "--param"):
            expansion.append(following)
        elif word.startswith(("-m", "--param=")):
            expansion.append(word)
        if word == "-target-cpu":  # clang's
            name = following
        elif word.startswith("-march="):  # gcc's
            name = word.removeprefix("-march=")
    return CpuLevel(NATIVE, name, digest_of(expansion))
