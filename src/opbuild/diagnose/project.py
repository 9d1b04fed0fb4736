"""Faults of a project as a whole: its layout, its TensorFlow, and libraries that clash."""

import ast
import itertools
import posixpath
import re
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

# A full build of TensorFlow with Bazel; and an install of a wheel.
_RAM_FOR_TREE, _DISK_FOR_TREE, _DISK_FOR_WHEEL = 5 * GIB, 16 * GIB, 3 * GIB
_IMPORT_FIXES = {
    r"Descriptors can ?not be created directly": "protobuf<3.21",
    r"_ARRAY_API not found|compiled using NumPy 1\.x|numpy\.core\.\w+ failed to import": "numpy<2",
    r"module 'numpy' has no attribute '(object|bool|int|typeDict)'": "numpy<1.24",
}


def in_the_wheel(hazard: Hazard) -> Finding:
    route, name = hazard.route, posixpath.basename(hazard.file)
    rule = f"{route.build_file.path}"
    if route.rule:
        rule = f"{route.rule.label} ({rule}, line {route.rule.line})"
    how = f" through {ast.unparse(route.glob.call)}" if route.glob else ""
    fix = f"Move it to a package of its own, such as {USER_OPS}/{name.split('.')[0].lower()}/"
    fix += ", or run `opbuild doctor --fix` to exclude it." if route.glob else ", or unlist it."
    finding = Finding(
        Code.OP_SHADOWED,
        f"{hazard.file} would be linked into the wheel: {rule} takes it in{how}. TensorFlow would "
        "then have the op already, and silently drop it from the library.",
        fix,
        library=hazard.op.library,
    )
    if route.certain:
        return finding
    message = f"Cannot tell without Bazel whether {rule} links {hazard.file} into the wheel."
    fix = "If it does, verify will say so. Moving the op to a package of its own settles it."
    return Finding(Code.OP_SHADOWED, message, fix, severity="warning", library=hazard.op.library)


def tensorflow_absent(python: Interpreter) -> Finding:
    return Finding(
        Code.TENSORFLOW_BROKEN,
        f"{python.executable} has no TensorFlow.",
        "Install one, name another Python with --python, or set tensorflow.package.",
    )


def tensorflow_contested(python: Interpreter, owners: Sequence[Distribution]) -> Finding:
    names = " ".join(owner.name for owner in owners)
    return Finding(
        Code.TENSORFLOW_BROKEN,
        f"{listing(map(str, owners))} each claim {python.tensorflow_dir}, so its files are a mix.",
        f"Run `{python.executable} -m pip uninstall -y {names}`, then install one of them.",
    )


def tensorflow_unimportable(python: Path, done: Completed) -> Finding:
    causes = (cap for pattern, cap in _IMPORT_FIXES.items() if re.search(pattern, done.output))
    fix = "Reinstall it."
    if cap := next(causes, None):
        fix = f"This TensorFlow needs {cap}: run `{python} -m pip install '{cap}'`."
    errors = re.findall(r"^[\w.]*(?:Error|Exception): .*", done.output, re.MULTILINE)
    return Finding(
        Code.TENSORFLOW_BROKEN,
        f"`import tensorflow` fails in {python}: it {ending(done.returncode)}.",
        fix,
        tail("\n".join(errors) or done.output, 6),
    )


def abi_contradiction(configured: int | None, tensorflow: TensorFlow) -> Iterator[Finding]:
    if configured not in (None, tensorflow.cxx11_abi):
        yield Finding(
            Code.ABI_MISMATCH,
            f"build.cxx11_abi is {configured}, but the installed TensorFlow {tensorflow.version} "
            f"was built with {tensorflow.cxx11_abi}. Ops built that way would not load.",
            f"Set cxx11_abi = {tensorflow.cxx11_abi}, or leave it out.",
        )


def toolkit_mismatch(toolkit: str, wheel: str | None, allowed: bool) -> Finding | None:
    if allowed or not wheel or toolkit.partition(".")[0] == wheel.partition(".")[0]:
        return None
    return Finding(
        Code.CUDA_MISMATCH,
        f"The toolkit is CUDA {toolkit}, and TensorFlow's is {wheel}. Such an op would load, "
        "but read TensorFlow's CUDA structures with the wrong layout.",
        f"Set cuda.path to a CUDA {wheel.partition('.')[0]} toolkit, or set cuda.allow_mismatch.",
    )


def clashes(libraries: Mapping[str, Load], involving: Collection[str]) -> Iterator[Finding]:
    defined = {name: {op.name for op in load.ops} for name, load in libraries.items()}
    users: dict[str, list[str]] = {}
    for name, load in libraries.items():
        for op in defined[name] | {kernel.op for kernel in load.kernels}:
            users.setdefault(op, []).append(name)
    for op, names in sorted(users.items()):
        for one, other in itertools.combinations(names, 2):
            pairs = itertools.product(libraries[one].kernels, libraries[other].kernels)
            if one not in involving and other not in involving:
                continue
            if op in defined[one] & defined[other]:
                what = f"define {op}"
            elif any(a.op == op and kernels.overlap(a, b) for a, b in pairs):
                what = f"have the same kernel for {op}"
            else:
                continue
            yield Finding(
                Code.OP_DUPLICATE,
                f"{one} and {other} both {what}. Each works alone, but a process that loads both "
                "breaks the op.",
                "Keep it in one of the libraries, or rename it in the other.",
                library=other,
            )


def resources(
    machine: Machine, budget: Budget, free_disk: int | None, *, from_tree: bool
) -> Iterator[Finding]:
    def low(message: str, fix: str) -> Finding:
        return Finding(Code.RESOURCES_LOW, message, fix).as_warning()

    if budget.ram > machine.memory:
        message = f"build.ram is {gib(budget.ram)}, but there is only {gib(machine.memory)}."
        yield low(message, 'Lower it, or write a share such as "75%".')
    if from_tree and machine.memory < _RAM_FOR_TREE:
        message = f"There is {gib(machine.memory)} of memory, and TensorFlow's build wants more."
        yield low(message, f"Give the machine or container {gib(_RAM_FOR_TREE)} or more.")
    wanted = _DISK_FOR_TREE if from_tree else _DISK_FOR_WHEEL
    if free_disk is not None and free_disk < wanted:
        yield low(f"Only {gib(free_disk)} of disk is free.", f"Free about {gib(wanted)}.")


def cache_unusable(store: Store) -> Finding:
    return Finding(
        Code.CACHE_UNUSABLE,
        f"Results could not be stored in {store.folder.parent}: {store.problem}.",
        "The build does not depend on it. Set OPBUILD_CACHE_DIR to a writable folder with room.",
    ).as_warning()


def remote_cache_unusable(trouble: str) -> Finding:
    message = "The remote cache could not be used, so Bazel built locally."
    fix = "Check bazel.remote_cache, and its credentials."
    return Finding(Code.CACHE_UNUSABLE, message, fix, trouble).as_warning()


def executor_unusable(address: str, trouble: str | None) -> Finding:
    message = f"The remote executor at {address}, or its cache, could not be used."
    fix = "Check bazel.remote_executor and its credentials, or leave it out to build locally."
    return Finding(Code.BUILD_FAILED, message, fix, trouble or "")


def gib(size: int) -> str:
    return f"{size / GIB:.1f} GiB"
