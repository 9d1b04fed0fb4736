"""Which compilers can build a TensorFlow tree."""

import platform
from collections.abc import Collection

from opbuild.config.schema import Config
from opbuild.tf import versions
from opbuild.tf.tree import HERMETIC_VARIABLE, SourceTree
from opbuild.tools.bazel import flags
from opbuild.tools.cxx.compiler import Toolchain

LOCAL_CONFIG = "clang_local"
"""Despite its name, this config only turns off a tree's hermetic toolchain."""

# The flags of XNNPACK's kernels that common compilers lack, each with the first tree that has it.
_XNNPACK_FLAGS = {"-mavx512fp16": (2, 17), "-mavxvnniint8": (2, 18)}


def is_hermetic(tree: SourceTree, config: Config, *, is_source: bool) -> bool:
    """Return whether Bazel runs a compiler that the tree downloads, and none of this machine's.

    `is_source` is False for a tree that is only an op's workspace. It gets no bazel.configs.
    """
    return not config.bazel.cc and _variable(tree, config, is_source, HERMETIC_VARIABLE) == "1"


def hermetic_clang(tree: SourceTree, config: Config, *, is_source: bool) -> Toolchain:
    """Describe the compiler that a tree downloads, as far as its options tell."""
    major = _variable(tree, config, is_source, "LLVM_VERSION") or official_clang(tree)
    return Toolchain(
        version=f"clang version {major}, which the tree downloads",
        target="",
        is_clang=True,
        maps_paths=True,
        programs={},
        include_dirs=(),
        fast_linker=None,
        linker_version="",
    )


def build_options(tree: SourceTree, config: Config, *, is_source: bool) -> list[str]:
    """Return the options that the tree's rc files and the config give to a build."""
    configs = [f"--config={name}" for name in config.bazel.configs if is_source]
    rc = tree.rc_options(config.bazel.startup_flags)
    return rc.of_build([*configs, *config.bazel.flags])


def _variable(tree: SourceTree, config: Config, is_source: bool, name: str) -> str | None:
    return flags.repository_variable(build_options(tree, config, is_source=is_source), name)


def cuda_version(tree: SourceTree, config: Config) -> str | None:
    """Return the version of the toolkit that a tree will download. The user's flags win."""
    name, default = "HERMETIC_CUDA_VERSION", tree.hermetic_cuda_version(config.cuda)
    if not default:
        return None
    by_a_flag = flags.repository_variable(config.bazel.flags, name)
    return by_a_flag or config.cuda.version or _variable(tree, config, True, name) or default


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
