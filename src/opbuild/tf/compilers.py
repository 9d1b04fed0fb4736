"""Which compilers can build a TensorFlow tree."""

import platform
from collections.abc import Collection

from opbuild.config.schema import Config
from opbuild.tf import versions
from opbuild.tf.tree import SourceTree
from opbuild.tools.cxx.compiler import Toolchain

# The flags of XNNPACK's kernels that common compilers lack, each with the first tree that has it.
_XNNPACK_FLAGS = {"-mavx512fp16": (2, 17), "-mavxvnniint8": (2, 18)}


def is_hermetic(tree: SourceTree, config: Config) -> bool:
    """Return whether the tree downloads a compiler of its own, and uses none of this machine's."""
    return tree.has_hermetic_compiler and not config.bazel.cc


def official_clang(tree: SourceTree) -> int:
    """Return the major version of the clang that this TensorFlow's releases are built with."""
    if versions.release(tree.version or "") < (2, 19):
        return 17
    return 18


def better_than(toolchain: Toolchain, tree: SourceTree) -> str | None:
    """Name the compilers to use instead, if this one is known not to build the tree.

    The conflicts are those that Spack's recipe for TensorFlow lists.
    """
    if not tree.version:
        return None
    release = versions.release(tree.version)
    if release < (2, 15) and toolchain.major >= (17 if toolchain.is_clang else 13):
        return "gcc 12 or clang 16, or an older one"
    if release >= (2, 18) and toolchain.is_clang and toolchain.major <= 15:
        return "clang 16 or later, or gcc"
    return None


def xnnpack_flags(tree: SourceTree) -> list[str]:
    """Return the flags that only some of XNNPACK's kernels need. Those can be left out."""
    if platform.machine() != "x86_64":
        return []
    release = versions.release(tree.version or "")
    return [flag for flag, first in _XNNPACK_FLAGS.items() if release >= first]


def xnnpack_defines(lacking: Collection[str]) -> list[str]:
    """Return the Bazel flags that leave out the kernels for which a compiler lacks a flag."""
    names = [flag.removeprefix("-m") for flag in _XNNPACK_FLAGS if flag in lacking]
    return [f"--define=xnn_enable_{name}=false" for name in names]
