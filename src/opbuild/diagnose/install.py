"""Faults of the installed TensorFlow, and of a config that does not fit it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from opbuild.model import Code, Finding, Interpreter, TensorFlow, listing
from opbuild.tf import versions
from opbuild.tf.tree import SourceTree
from opbuild.tools.python.pip import Distribution

_ABI_FIX_FOR_BAZEL = (
    "Take _GLIBCXX_USE_CXX11_ABI out of bazel.flags and the rule's copts. opbuild sets it with "
    "--cxxopt, to build.cxx11_abi or else to TensorFlow's, and the rule must take that option."
)


def tensorflow_absent(python: Interpreter) -> Finding:
    """Return the finding for a Python in which TensorFlow is not installed."""
    return Finding(
        Code.TENSORFLOW_BROKEN,
        f"{python.executable} has no TensorFlow.",
        "Install one, name another Python with --python, or set tensorflow.package.",
    )


def tensorflow_contested(python: Interpreter, owners: Sequence[Distribution]) -> Finding:
    """Return the finding for several distributions that installed TensorFlow into one folder."""
    names = " ".join(owner.name for owner in owners)
    return Finding(
        Code.TENSORFLOW_BROKEN,
        f"{listing(map(str, owners))} each claim {python.tensorflow_dir}, so its files are a mix.",
        f"Run `{python.executable} -m pip uninstall -y {names}`, then install one of them.",
    )


def abi_contradiction(configured: int | None, tensorflow: TensorFlow) -> Iterator[Finding]:
    """Yield a finding if build.cxx11_abi is set, and is not the installed TensorFlow's."""
    if configured not in (None, tensorflow.cxx11_abi):
        yield Finding(
            Code.ABI_MISMATCH,
            f"build.cxx11_abi is {configured}, but the installed TensorFlow {tensorflow.version} "
            f"was built with {tensorflow.cxx11_abi}. Ops built that way would not load.",
            f"Set cxx11_abi = {tensorflow.cxx11_abi}, or leave it out.",
        )


def flag_contradicts_abi(bazel_flags: Sequence[str], tensorflow: TensorFlow) -> Iterator[Finding]:
    """Yield a warning if bazel.flags sets another C++ ABI. An op in plain C would still load."""
    given = re.findall(r"-D_GLIBCXX_USE_CXX11_ABI=(\d)", " ".join(bazel_flags))
    if given and int(given[-1]) != tensorflow.cxx11_abi:
        yield Finding(
            Code.ABI_MISMATCH,
            f"bazel.flags sets _GLIBCXX_USE_CXX11_ABI={given[-1]}, but the installed TensorFlow "
            f"{tensorflow.version} was built with {tensorflow.cxx11_abi}.",
            _ABI_FIX_FOR_BAZEL,
        ).as_warning()


def with_fix_for_bazel(finding: Finding) -> Finding:
    """Return a finding on a library that Bazel built, with the config's keys in an ABI's fix."""
    if finding.code is Code.ABI_MISMATCH and "_GLIBCXX_USE_CXX11_ABI" in finding.fix:
        return replace(finding, fix=_ABI_FIX_FOR_BAZEL)
    return finding


def tree_mismatch(tree: SourceTree, installed: str) -> Finding | None:
    """Return a finding if a workspace is the tree of another minor version than the installed."""
    version = tree.version
    if not version or versions.release(version)[:2] == versions.release(installed)[:2]:
        return None
    major, minor, _ = versions.release(version)
    return Finding(
        Code.TENSORFLOW_MISMATCH,
        f"The workspace {tree.root} is TensorFlow {version}, but its ops are loaded into "
        f"{installed}. No binary interface holds between releases.",
        f"Use TensorFlow {major}.{minor} (tensorflow.package, or --python), "
        f"or a tree of {installed}.",
    )


def toolkit_mismatch(toolkit: str, wheel: str | None, allowed: bool) -> Finding | None:
    """Return a finding if the CUDA toolkit and the wheel differ in their major version."""
    if allowed or not wheel:
        return None
    toolkit_major, _, _ = toolkit.partition(".")
    wheel_major, _, _ = wheel.partition(".")
    if toolkit_major == wheel_major:
        return None
    return Finding(
        Code.CUDA_MISMATCH,
        f"The toolkit is CUDA {toolkit}, and TensorFlow's is {wheel}. Such an op would load, "
        "but read TensorFlow's CUDA structures with the wrong layout.",
        f"Set cuda.path to a CUDA {wheel_major} toolkit, or set cuda.allow_mismatch.",
    )
