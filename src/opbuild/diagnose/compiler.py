"""Findings about a compiler that cannot build a tree, or cannot build for `build.cpu`."""

from collections.abc import Iterator, Sequence

from opbuild.model import Code, Finding, listing, tail
from opbuild.tf import compilers
from opbuild.tf.tree import SourceTree
from opbuild.tools.cxx.compiler import Toolchain
from opbuild.tools.cxx.cpu import CpuLevel


def known_conflict(toolchain: Toolchain, tree: SourceTree) -> Iterator[Finding]:
    """Yield a warning for a compiler that is known to fail on the tree, unless patched."""
    if better := compilers.better_than(toolchain, tree):
        yield Finding(
            Code.COMPILER_VERSION,
            f"TensorFlow {tree.version} is known not to build with {toolchain.version}.",
            f"Set bazel.cc to {better}.",
        ).as_warning()


def kernels_left_out(lacking: Sequence[str]) -> str | None:
    """Say which of XNNPACK's kernels the wheel will be without, if any."""
    if defines := compilers.xnnpack_defines(lacking):
        return (
            f"The compiler lacks {listing(lacking)}, so XNNPACK's kernels for that are left out "
            f"with {' '.join(defines)}."
        )
    return None


def lacking_linker(compiler: str, linker: str) -> Finding:
    """Return the finding for a compiler that cannot run the linker of a tree's build."""
    return Finding(
        Code.TOOL_MISSING,
        f"The tree's build links with {linker}, and {compiler} finds no ld.{linker}.",
        "Install it beside the compiler or in /usr/bin, or name another in bazel.flags with "
        "--linkopt=-fuse-ld=NAME.",
    )


def lacking_flags(compiler: str, flags: Sequence[str]) -> Finding:
    """Return the finding for a compiler that refuses flags of a tree's build."""
    return Finding(
        Code.BUILD_FAILED,
        f"The tree's build compiles with {listing(flags)}, which {compiler} lacks.",
        f"Set bazel.cc to a compiler that has {listing(flags)}. "
        "Or take that out of the rc file or of bazel.flags.",
    )


def capabilities_beyond_cuda(version: str, capabilities: Sequence[str]) -> Finding:
    """Return the finding for GPUs that the CUDA which a tree downloads cannot compile for."""
    return Finding(
        Code.CONFIG_INVALID,
        f"The tree builds with CUDA {version}, which cannot compile for {listing(capabilities)}.",
        "Take that out of cuda.compute_capabilities, or set cuda.version to a release that has it.",
    )


def capabilities_beyond_clang(
    toolchain: Toolchain, capabilities: Sequence[str], *, is_local: bool
) -> Finding:
    """Return the finding for GPUs that are newer than the clang which compiles for them."""
    fix = "Take cuda_clang out of bazel.configs, so that nvcc compiles the GPU code."
    if is_local:
        fix = "Set bazel.cc to a newer clang, or to gcc so that nvcc compiles the GPU code."
    message = f"clang {toolchain.major} cannot compile for {listing(capabilities)}."
    return Finding(Code.CONFIG_INVALID, message, fix)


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
