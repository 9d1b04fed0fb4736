"""Faults of a project as a whole: its layout, its TensorFlow, and libraries that clash."""

import ast
import itertools
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from opbuild.config.memory import GIB
from opbuild.diagnose import kernels
from opbuild.diagnose.formatting import ending, listing, tail
from opbuild.engine.process import Completed
from opbuild.engine.store import Store
from opbuild.model.facts import Interpreter, Load, TensorFlow
from opbuild.model.findings import Code, Finding
from opbuild.tf.graph import USER_OPS
from opbuild.tf.ownership import Hazard
from opbuild.tools.machine import Budget, Machine
from opbuild.tools.python.pip import Distribution

# What a full build of TensorFlow with Bazel needs, and what an install of a wheel does.
_RAM_FOR_TREE = 5 * GIB
_DISK_FOR_TREE = 16 * GIB
_DISK_FOR_WHEEL = 3 * GIB
_EXCEPTION_LINE = re.compile(r"[\w.]*(?:Error|Exception): ")
# By the error that `import tensorflow` gives: the requirement that mends it.
_IMPORT_FIXES = {
    r"Descriptors can ?not be created directly": "protobuf<3.21",
    r"_ARRAY_API not found|compiled using NumPy 1\.x|numpy\.core\.\w+ failed to import": "numpy<2",
    r"module 'numpy' has no attribute '(object|bool|int|typeDict)'": "numpy<1.24",
}


def in_the_wheel(hazard: Hazard) -> Finding:
    """Return the finding for an op's source that the wheel would link in, or that it may."""
    route = hazard.route
    rule = str(route.build_file.path)
    if route.rule:
        rule = f"{route.rule.label} ({route.build_file.path}, line {route.rule.line})"
    if not route.certain:
        return Finding(
            Code.OP_SHADOWED,
            f"Cannot tell without Bazel whether {rule} links {hazard.file} into the wheel.",
            "If it does, verify will say so. Moving the op to a package of its own settles it.",
            library=hazard.op.library,
        ).as_warning()

    stem, _, _ = posixpath.basename(hazard.file).partition(".")
    cause = f"{rule} takes it in"
    fix = f"Move it to a package of its own, such as {USER_OPS}/{stem.lower()}/"
    if route.glob:
        cause += f" through {ast.unparse(route.glob.call)}"
        fix += ", or run `opbuild doctor --fix` to exclude it."
    else:
        fix += ", or unlist it."
    return Finding(
        Code.OP_SHADOWED,
        f"{hazard.file} would be linked into the wheel: {cause}. TensorFlow would then have the "
        "op already, and silently drop it from the library.",
        fix,
        library=hazard.op.library,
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


def tensorflow_unimportable(python: Path, done: Completed) -> Finding:
    """Return the finding for an `import tensorflow` that failed, with the fix where it is known."""
    fix = "Reinstall it."
    for pattern, cap in _IMPORT_FIXES.items():
        if re.search(pattern, done.output):
            fix = f"This TensorFlow needs {cap}: run `{python} -m pip install '{cap}'`."
            break
    errors = filter(_EXCEPTION_LINE.match, done.output.splitlines())
    return Finding(
        Code.TENSORFLOW_BROKEN,
        f"`import tensorflow` fails in {python}: it {ending(done.returncode)}.",
        fix,
        tail("\n".join(errors) or done.output, 6),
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


def clashes(libraries: Mapping[str, Load], involving: Collection[str]) -> Iterator[Finding]:
    """Yield a finding for each op that two libraries both define, or have the same kernel for.

    A pair counts only if at least one of its libraries is named in `involving`.
    """
    libraries_by_op = defaultdict(list)
    for name, load in libraries.items():
        for op in _defined_ops(load) | {kernel.op for kernel in load.kernels}:
            libraries_by_op[op].append(name)
    for op, names in sorted(libraries_by_op.items()):
        for one, other in itertools.combinations(names, 2):
            if one not in involving and other not in involving:
                continue
            if clash := _clash(op, libraries[one], libraries[other]):
                yield Finding(
                    Code.OP_DUPLICATE,
                    f"{one} and {other} both {clash}. Each works alone, but a process that loads "
                    "both breaks the op.",
                    "Keep it in one of the libraries, or rename it in the other.",
                    library=other,
                )


def _clash(op: str, one: Load, other: Load) -> str | None:
    """Return a phrase for what two libraries both do to an op, if they clash over it."""
    if op in _defined_ops(one) and op in _defined_ops(other):
        return f"define {op}"
    if kernels.overlapping_pairs(kernels.for_op(op, one.kernels), other.kernels):
        return f"have the same kernel for {op}"
    return None


def _defined_ops(load: Load) -> set[str]:
    return {op.name for op in load.ops}


def resources(
    machine: Machine, budget: Budget, free_disk: int | None, *, from_tree: bool
) -> Iterator[Finding]:
    """Yield a warning for each way in which memory or disk space is too little for the build."""
    if budget.ram > machine.memory:
        message = f"build.ram is {gib(budget.ram)}, but there is only {gib(machine.memory)}."
        yield _low(message, 'Lower it, or write a share such as "75%".')
    if from_tree and machine.memory < _RAM_FOR_TREE:
        message = f"There is {gib(machine.memory)} of memory, and TensorFlow's build wants more."
        yield _low(message, f"Give the machine or container {gib(_RAM_FOR_TREE)} or more.")
    wanted = _DISK_FOR_TREE if from_tree else _DISK_FOR_WHEEL
    if free_disk is not None and free_disk < wanted:
        yield _low(f"Only {gib(free_disk)} of disk is free.", f"Free about {gib(wanted)}.")


def _low(message: str, fix: str) -> Finding:
    return Finding(Code.RESOURCES_LOW, message, fix).as_warning()


def cache_unusable(store: Store) -> Finding:
    """Return the warning for a store that results could not be written to."""
    return Finding(
        Code.CACHE_UNUSABLE,
        f"Results could not be stored in {store.folder.parent}: {store.problem}.",
        "The build does not depend on it. Set OPBUILD_CACHE_DIR to a writable folder with room.",
    ).as_warning()


def remote_cache_unusable(trouble: str) -> Finding:
    """Return the warning for a remote cache that failed. `trouble` is what Bazel said."""
    message = "The remote cache could not be used, so Bazel built locally."
    fix = "Check bazel.remote_cache, and its credentials."
    return Finding(Code.CACHE_UNUSABLE, message, fix, trouble).as_warning()


def executor_unusable(address: str, trouble: str | None) -> Finding:
    """Return the finding for a remote executor that failed. `trouble` is what Bazel said."""
    message = f"The remote executor at {address}, or its cache, could not be used."
    fix = "Check bazel.remote_executor and its credentials, or leave it out to build locally."
    return Finding(Code.BUILD_FAILED, message, fix, trouble or "")


def gib(size: int) -> str:
    """Return a number of bytes as text: "1.5 GiB"."""
    return f"{size / GIB:.1f} GiB"
