"""Findings for an op that is registered twice: by two libraries, or a library and TensorFlow."""

import ast
import itertools
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from opbuild.diagnose import kernels
from opbuild.model import Code, Finding
from opbuild.model.facts import Load
from opbuild.tf.graph import USER_OPS
from opbuild.tf.ownership import ShadowedSource


def in_the_wheel(shadowed: ShadowedSource) -> Finding:
    """Report an op's source file that would also be linked into TensorFlow's wheel.

    The finding is only a warning if the BUILD files do not show this for certain.
    """
    route = shadowed.route
    rule = str(route.build_file.path)
    if route.rule:
        rule = f"{route.rule.label} ({route.build_file.path}, line {route.rule.line})"
    if not route.certain:
        return Finding(
            Code.OP_SHADOWED,
            f"{rule} may link {shadowed.file} into TensorFlow's wheel. Only Bazel can tell.",
            "The verify step will report such a link. To be safe, move the op to its own package.",
            library=shadowed.op.library,
        ).as_warning()

    stem, _, _ = posixpath.basename(shadowed.file).partition(".")
    cause = f"{rule} includes it"
    fix = f"Move the file to its own Bazel package, such as {USER_OPS}/{stem.lower()}/"
    if route.glob:
        cause += f" through {ast.unparse(route.glob.call)}"
        fix += ", or run `opbuild doctor --fix` to exclude it."
    else:
        fix += ", or remove it from that rule."
    return Finding(
        Code.OP_SHADOWED,
        f"{shadowed.file} would be linked into TensorFlow's wheel: {cause}. TensorFlow would then "
        "already have the op, and would silently ignore your library's definition.",
        fix,
        library=shadowed.op.library,
    )


def links(
    libraries: Mapping[str, Load], names_by_file: Mapping[Path, str], involving: Collection[str]
) -> Iterator[Finding]:
    """Yield an error for each op library that registers another's ops too, by linking it.

    A library that `libs` names is loaded first, so its ops do not count as the linking library's.
    """
    for name, load in libraries.items():
        for linked in filter(None, map(names_by_file.get, load.mapped)):
            shares_ops = _defined_ops(load) & _defined_ops(libraries[linked])
            if shares_ops and (name in involving or linked in involving):
                yield Finding(
                    Code.OP_DUPLICATE,
                    f"{name} links {linked} without naming it in `libs`, so both libraries "
                    f"register {linked}'s ops.",
                    f"With `sources`, name {linked}'s file in `libs` of [ops.{name}], instead of "
                    "linking it by a flag. With a `target`, compile the shared code, without any "
                    "op, into both libraries.",
                    library=name,
                )


def clashes(libraries: Mapping[str, Load], involving: Collection[str]) -> Iterator[Finding]:
    """Yield an error if two libraries define the same op, or register the same kernel.

    A pair is checked only if at least one of the two libraries is in `involving`.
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
                    f"{one} and {other} both {clash}. Each library works alone, but loading both "
                    "into one process breaks the op.",
                    "Keep the op in only one of the libraries, or rename it in one of them.",
                    library=other,
                )


def _clash(op: str, one: Load, other: Load) -> str | None:
    """Say how two libraries conflict over an op, such as "define MyOp". None if they do not."""
    if op in _defined_ops(one) and op in _defined_ops(other):
        return f"define {op}"
    if kernels.overlapping_pairs(kernels.for_op(op, one.kernels), other.kernels):
        return f"have the same kernel for {op}"
    return None


def _defined_ops(load: Load) -> set[str]:
    return {op.name for op in load.ops}
