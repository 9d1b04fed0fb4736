"""Findings for a compiler that cannot build TensorFlow's source, or does not support a target."""

from collections.abc import Iterator, Sequence

from opbuild.model import Code, Finding, listing, tail
from opbuild.tf import compilers
from opbuild.tf.tree import SourceTree
from opbuild.tools.cxx.compiler import Toolchain
from opbuild.tools.cxx.cpu import CpuLevel


def known_conflict(toolchain: Toolchain, tree: SourceTree) -> Iterator[Finding]:
    """Warn if this compiler is known to fail on this version of TensorFlow's unpatched source."""
    if better := compilers.recommended_instead(toolchain, tree):
        yield Finding(
            Code.COMPILER_VERSION,
            f"TensorFlow {tree.version} is known not to build with {toolchain.version}.",
            f"Set bazel.cc to {better}.",
        ).as_warning()


def kernels_left_out(lacking: Sequence[str]) -> str | None:
    """Return a notice that XNNPACK kernels are off, if the compiler rejects any of its flags."""
    if defines := compilers.xnnpack_defines(lacking):
        return (
            f"The compiler does not support {listing(lacking)}, so the XNNPACK kernels that need "
            f"this support are disabled with {' '.join(defines)}."
        )
    return None


def lacking_linker(compiler: str, linker: str) -> Finding:
    return Finding(
        Code.TOOL_MISSING,
        f"TensorFlow's build links with {linker}, but {compiler} cannot find ld.{linker}.",
        f"Install ld.{linker} next to the compiler or in /usr/bin. Or choose another linker by "
        "adding --linkopt=-fuse-ld=NAME to bazel.flags.",
    )


def lacking_flags(compiler: str, flags: Sequence[str]) -> Finding:
    return Finding(
        Code.BUILD_FAILED,
        f"TensorFlow's build compiles with {listing(flags)}, which {compiler} does not support.",
        f"Set bazel.cc to a compiler that has {listing(flags)}. "
        "Or remove the unsupported flags from the rc file or from bazel.flags.",
    )


def capabilities_beyond_cuda(version: str, capabilities: Sequence[str]) -> Finding:
    """Return the error for GPUs that the CUDA version of TensorFlow's build cannot compile for."""
    return Finding(
        Code.CONFIG_INVALID,
        f"TensorFlow builds with CUDA {version}, which cannot compile for {listing(capabilities)}.",
        "Remove those GPUs from cuda.compute_capabilities, or change cuda.version to support them.",
    )


def capabilities_beyond_clang(
    toolchain: Toolchain, capabilities: Sequence[str], *, is_local: bool
) -> Finding:
    """Return the error for GPUs that are too new for the clang that compiles the GPU code."""
    fix = "Remove cuda_clang from bazel.configs, so that nvcc compiles the GPU code."
    if is_local:
        fix = "Set bazel.cc to a newer clang, or to gcc so that nvcc compiles the GPU code."
    message = f"clang {toolchain.major} cannot compile for {listing(capabilities)}."
    return Finding(Code.CONFIG_INVALID, message, fix)


def unknown_cpu(march: str, compiler: str, output: str) -> Finding:
    """Return the error for a -march value that the compiler rejects. `output` is its message."""
    return Finding(
        Code.CONFIG_INVALID,
        f"build.cpu is {march}, which {compiler} does not accept.",
        "Set build.cpu to a value that the compiler accepts for -march, or use a newer compiler.",
        tail(output, 4),
    )


def unsupported_cpu(level: CpuLevel) -> Finding:
    """Return the error for a CPU level whose code would crash with SIGILL on this machine."""
    return Finding(
        Code.CPU_UNSUPPORTED,
        f"build.cpu is {level.name}, but this machine's CPU lacks {listing(level.missing)}. "
        "The compiled code could not be loaded here.",
        'Build on a machine with those features, or set build.cpu to a lower level or "native".',
    )
