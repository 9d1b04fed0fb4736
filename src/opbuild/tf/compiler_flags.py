"""The flags that the build of a TensorFlow tree passes to the local compiler.

A flag is listed only if it is certain to be used, since a false alarm would stop a working build.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from opbuild.config.schema import Config
from opbuild.tf.configure import ConfigureRc
from opbuild.tf.tree import SourceTree
from opbuild.tools.bazel import flags
from opbuild.tools.bazel.rcfiles import RcOptions

_OTHER_TOOLCHAIN = re.compile(
    r"--(crosstool_top|extra_toolchains|platforms|compiler|cpu)\b|(^|=)(CC|\w*COMPILER_PATH)(=|$)"
)
_OTHER_SEARCH_PATH = re.compile(r"(^|=)(PATH|BAZEL_LINKOPTS)(=|$)")
# Any other link flag, such as -B or --ld-path, may tell the compiler where its linker is.
_PLAIN_LINK_FLAG = re.compile(r"-(Wl,|[lLOg]|fuse-ld=)\S*|-(s|pthread|fPIC|static-lib\S+)")


@dataclass(frozen=True)
class CompilerFlags:
    compiling: Sequence[str] = ()
    """The flags of every C++ compile, in order."""
    linker: str | None = None
    """The linker that -fuse-ld selects, unless other options may tell the compiler where it is."""


def of_source(
    tree: SourceTree, config: Config, cpu_flags: Sequence[str], *, is_clang: bool
) -> CompilerFlags:
    """Return the compiler flags of the tree that opbuild configures and builds TensorFlow from."""
    configure_rc = ConfigureRc(tree)
    assumed = {}
    if configure_rc.is_replaced(config.tensorflow.configure):
        # The other flags that configure writes always work with the compiler.
        assumed[configure_rc.path] = ""
        if config.cuda.enabled and is_clang:
            assumed[configure_rc.path] = "build --config=cuda_clang"
    rc = RcOptions(tree.root, tree.world, config.bazel.startup_flags, assumed)
    configs = [f"--config={name}" for name in config.bazel.configs]
    options = rc.of_build([*configs, *_later_flags(config, cpu_flags)])
    if not config.cuda.enabled:
        return _in_options(options)
    # CUDA's toolchain runs the compiler through a wrapper, which accepts extra flags.
    of_cuda = rc.of_config("cuda_clang")
    others = [option for option in options if option not in of_cuda]
    if not is_clang or any(map(_OTHER_TOOLCHAIN.search, others)):
        return CompilerFlags()
    return CompilerFlags(linker=_linker(options))


def of_workspace(tree: SourceTree, config: Config, cpu_flags: Sequence[str]) -> CompilerFlags:
    """Return the compiler flags of a tree that opbuild uses only as an op's Bazel workspace."""
    rc = tree.rc_options(config.bazel.startup_flags)
    return _in_options(rc.of_build(_later_flags(config, cpu_flags)))


def _later_flags(config: Config, cpu_flags: Sequence[str]) -> list[str]:
    """Return the command-line flags that can override Bazel's rc files and --config options."""
    return [*(f"--copt={flag}" for flag in cpu_flags), *config.bazel.flags]


def _in_options(options: Sequence[str]) -> CompilerFlags:
    if any(map(_OTHER_TOOLCHAIN.search, options)):
        return CompilerFlags()
    compiling = [*flags.values(options, "copt"), *flags.values(options, "cxxopt")]
    if any("-march=" in value for value in flags.values(options, "per_file_copt")):
        compiling = [flag for flag in compiling if not flag.startswith("-march=")]
    return CompilerFlags(compiling, _linker(options))


def _linker(options: Sequence[str]) -> str | None:
    linking = list(flags.values(options, "linkopt"))
    if any(map(_OTHER_SEARCH_PATH.search, options)):
        return None
    if not all(map(_PLAIN_LINK_FLAG.fullmatch, linking)):
        return None
    for flag in reversed(linking):
        if flag.startswith("-fuse-ld="):
            return flag.removeprefix("-fuse-ld=")
    return None
