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

# XNNPACK's flags that common compilers lack, each with the first TensorFlow release to use it.
_XNNPACK_FLAGS = {"-mavx512fp16": (2, 17), "-mavxvnniint8": (2, 18)}


def hermetic_clang(tree: SourceTree, config: Config, *, is_source: bool) -> Toolchain | None:
    """Describe the clang that the tree downloads, or return None if Bazel uses a local compiler.

    Only the tree's Bazel options are read. `is_source` is False if the tree is only an op's
    workspace. Then bazel.configs does not apply.
    """
    if config.bazel.cc or _variable(tree, config, is_source, HERMETIC_VARIABLE) != "1":
        return None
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
    """Return the Bazel build options from the tree's rc files and from opbuild's config."""
    configs = [f"--config={name}" for name in config.bazel.configs if is_source]
    rc = tree.rc_options(config.bazel.startup_flags)
    return rc.of_build([*configs, *config.bazel.flags])


def _variable(tree: SourceTree, config: Config, is_source: bool, name: str) -> str | None:
    return flags.repository_variable(build_options(tree, config, is_source=is_source), name)


def cuda_version(tree: SourceTree, config: Config) -> str | None:
    """Return the CUDA version that the tree will download, if any. bazel.flags can override it."""
    name, default = "HERMETIC_CUDA_VERSION", tree.hermetic_cuda_version(config.cuda)
    if not default:
        return None
    by_a_flag = flags.repository_variable(config.bazel.flags, name)
    return by_a_flag or config.cuda.version or _variable(tree, config, True, name) or default


def official_clang(tree: SourceTree) -> int:
    """Return the major version of clang that builds the official wheels of this release."""
    if versions.release(tree.version or "") < (2, 19):
        return 17
    return 18


def recommended_instead(toolchain: Toolchain, tree: SourceTree) -> str | None:
    """Name the compilers to use instead, if this compiler is known to fail on the tree.

    The known conflicts come from Spack's recipe for TensorFlow.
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
    """Return the compiler flags that only optional XNNPACK kernels need."""
    if platform.machine() != "x86_64":
        return []
    release = versions.release(tree.version or "")
    return [flag for flag, first in _XNNPACK_FLAGS.items() if release >= first]


def xnnpack_defines(lacking: Collection[str]) -> list[str]:
    """Return the Bazel flags that disable the XNNPACK kernels which need the `lacking` flags."""
    names = [flag.removeprefix("-m") for flag in _XNNPACK_FLAGS if flag in lacking]
    return [f"--define=xnn_enable_{name}=false" for name in names]
