"""Faults of build.cpu."""

from opbuild.model.findings import Code, Finding
from opbuild.model.formatting import listing, tail
from opbuild.tools.cxx.cpu import CpuLevel


def unknown_cpu(march: str, compiler: str, output: str) -> Finding:
    """Return the finding for a value that a compiler refuses. `output` is what it said."""
    return Finding(
        Code.CONFIG_INVALID,
        f"build.cpu is {march}, which {compiler} refuses.",
        "Write a value of its -march, or name a newer compiler.",
        tail(output, 4),
    )


def unsupported_cpu(level: CpuLevel) -> Finding:
    """Return the finding for a level whose code would end in SIGILL on this machine."""
    return Finding(
        Code.CPU_UNSUPPORTED,
        f"build.cpu is {level.name}, but this machine lacks {listing(level.missing)}. "
        "What is built could not be loaded here.",
        'Build on a machine that has them, or set cpu to a lower level or to "native".',
    )
