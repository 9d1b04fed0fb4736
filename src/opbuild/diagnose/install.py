"""Findings for a broken TensorFlow install, or a config that does not match the install."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from opbuild.diagnose import linkage
from opbuild.model import Code, Finding, Interpreter, TensorFlow, listing
from opbuild.tf import versions
from opbuild.tf.tree import SourceTree
from opbuild.tools.python.pip import Distribution

_ABI_FIX_FOR_BAZEL = (
    "Remove _GLIBCXX_USE_CXX11_ABI from bazel.flags and from the rule's copts. opbuild passes it "
    "with --cxxopt, using build.cxx11_abi or else TensorFlow's value. "
    "The rule must not ignore that option."
)
# A library uses the classes in these headers as soon as it is loaded.
_REGISTRATION_HEADERS = [
    f"tensorflow/core/framework/{name}.h" for name in ("op", "op_def_builder", "op_kernel")
]


def tensorflow_absent(python: Interpreter) -> Finding:
    return Finding(
        Code.TENSORFLOW_BROKEN,
        f"{python.executable} has no TensorFlow installed.",
        "Install TensorFlow, choose another Python with --python, or set tensorflow.package.",
    )


def tensorflow_installed_twice(python: Interpreter, owners: Sequence[Distribution]) -> Finding:
    """Return the error for several pip packages that installed TensorFlow into the same folder."""
    names = " ".join(owner.name for owner in owners)
    return Finding(
        Code.TENSORFLOW_BROKEN,
        f"{listing(map(str, owners))} have overwritten each other in {python.tensorflow_dir}.",
        f"Run `{python.executable} -m pip uninstall -y {names}`, then install only one of them.",
    )


def abi_contradiction(configured: int | None, tensorflow: TensorFlow) -> Iterator[Finding]:
    """Yield an error if build.cxx11_abi is set and differs from the installed TensorFlow's ABI."""
    if configured not in (None, tensorflow.cxx11_abi):
        yield Finding(
            Code.ABI_MISMATCH,
            f"build.cxx11_abi is {configured}, but the installed TensorFlow {tensorflow.version} "
            f"was built with {tensorflow.cxx11_abi}. Ops with a different ABI would not load.",
            f"Set cxx11_abi = {tensorflow.cxx11_abi}, or remove the setting.",
        )


def flag_contradicts_abi(bazel_flags: Sequence[str], tensorflow: TensorFlow) -> Iterator[Finding]:
    """Warn if bazel.flags sets the wrong C++ ABI. It is no error, since plain C ops still load."""
    given = re.findall(r"-D_GLIBCXX_USE_CXX11_ABI=(\d)", " ".join(bazel_flags))
    if given and int(given[-1]) != tensorflow.cxx11_abi:
        yield Finding(
            Code.ABI_MISMATCH,
            f"bazel.flags sets _GLIBCXX_USE_CXX11_ABI={given[-1]}, but the installed TensorFlow "
            f"{tensorflow.version} was built with {tensorflow.cxx11_abi}.",
            _ABI_FIX_FOR_BAZEL,
        ).as_warning()


def with_fix_for_bazel(finding: Finding) -> Finding:
    """For a library that Bazel built, replace an ABI error's fix with advice on bazel.flags."""
    if finding.code is Code.ABI_MISMATCH and finding.fix in linkage.FIX_FOR_ABI.values():
        return replace(finding, fix=_ABI_FIX_FOR_BAZEL)
    return finding


def tree_mismatch(tree: SourceTree, installed: str) -> Finding | None:
    """Return an error if a source tree and the installed TensorFlow differ in major.minor."""
    version = tree.version
    if not version or versions.release(version)[:2] == versions.release(installed)[:2]:
        return None
    major, minor, _ = versions.release(version)
    return Finding(
        Code.TENSORFLOW_MISMATCH,
        f"The workspace {tree.root} is TensorFlow {version}, but its ops are loaded into "
        f"{installed}. TensorFlow releases are not binary compatible.",
        f"Use TensorFlow {major}.{minor} (set tensorflow.package, or pass --python), "
        f"or use the source tree of TensorFlow {installed}.",
    )


def with_header_mismatch(finding: Finding, tree: SourceTree, tensorflow: TensorFlow) -> Finding:
    """Blame a crash on a source tree that has TensorFlow's version, but other headers."""
    if finding.code is not Code.LOAD_CRASH:
        return finding
    for name in _REGISTRATION_HEADERS:
        in_tree, installed = tree.read(name), tree.world.text(tensorflow.include_dir / name)
        if in_tree and installed and in_tree != installed:
            cause = f"{name} in the workspace differs from the installed TensorFlow's."
            fix = (
                f"Check out the tag v{tensorflow.version} in {tree.root}, or build TensorFlow "
                "from that tree with tensorflow.source."
            )
            return replace(finding, message=f"{finding.message} {cause}", fix=fix)
    return finding


def toolkit_mismatch(toolkit: str, wheel: str | None, allowed: bool) -> Finding | None:
    """Return an error if the CUDA toolkit and TensorFlow's wheel differ in major CUDA version."""
    if allowed or not wheel:
        return None
    toolkit_major, _, _ = toolkit.partition(".")
    wheel_major, _, _ = wheel.partition(".")
    if toolkit_major == wheel_major:
        return None
    return Finding(
        Code.CUDA_MISMATCH,
        f"The toolkit is CUDA {toolkit}, but TensorFlow was built with CUDA {wheel}. The op would "
        "load, but it would read TensorFlow's CUDA structures with the wrong memory layout.",
        f"Set cuda.path to a CUDA {wheel_major} toolkit, or set cuda.allow_mismatch.",
    )
