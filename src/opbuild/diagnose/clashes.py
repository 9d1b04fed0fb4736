"""Ops that are registered twice: by two libraries, or by a library and the wheel."""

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
    """Return the finding for an op's source that the wheel would link in, or that it may."""
    route = shadowed.route
    rule = str(route.build_file.path)
    if route.rule:
        rule = f"{route.rule.label} ({route.build_file.path}, line {route.rule.line})"
    if not route.certain:
        return Finding(
            Code.OP_SHADOWED,
            f"Cannot tell without Bazel whether {rule} links {shadowed.file} into the wheel.",
            "If it does, verify will say so. Moving the op to a package of its own settles it.",
            library=shadowed.op.library,
        ).as_warning()

    stem, _, _ = posixpath.basename(shadowed.file).partition(".")
    cause = f"{rule} takes it in"
    fix = f"Move it to a package of its own, such as {USER_OPS}/{stem.lower()}/"
    if route.glob:
        cause += f" through {ast.unparse(route.glob.call)}"
        fix += ", or run `opbuild doctor --fix` to exclude it."
    else:
        fix += ", or unlist it."
    return Finding(
        Code.OP_SHADOWED,
        f"{shadowed.file} would be linked into the wheel: {cause}. TensorFlow would then have the "
        "op already, and silently drop it from the library.",
        fix,
        library=shadowed.op.library,
    )


def links(
    libraries: Mapping[str, Load], names_by_file: Mapping[Path, str], involving: Collection[str]
) -> Iterator[Finding]:
    """Yield a finding for each library that loads another, and with it that one's ops."""
    for name, load in libraries.items():
        for linked in filter(None, map(names_by_file.get, load.mapped)):
            if name in involving or linked in involving:
                yield Finding(
                    Code.OP_DUPLICATE,
                    f"{name} links {linked}, so loading either registers {linked}'s ops. Each "
                    "works alone, but a process cannot import both.",
                    f"Stop linking {linked}, and build the code that they share into both, "
                    "without any op. For `sources`, name a [helpers.NAME] table in each `uses`.",
                    library=name,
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
