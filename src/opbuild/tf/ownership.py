"""Which files in a tree belong to an op and not to the wheel, and which are wrongly in both."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from opbuild.tf.graph import USER_OPS, BuildGraph, Route
from opbuild.tf.tree import SourceTree
from opbuild.tools.bazel import buildfile
from opbuild.tools.bazel.buildfile import BuildFile, Glob, Label, Rule
from opbuild.tools.cxx.sourcefile import HEADER_SUFFIXES, includes

_REGISTRATION = re.compile(r"^[^/\n]*\bREGISTER_\w+\s*\(", re.MULTILINE)


@dataclass(frozen=True)
class TreeOp:
    """A loadable op, as far as it lives in the tree. Names are relative to the tree."""

    library: str
    sources: tuple[str, ...] = ()
    target: Label | None = None
    include_dirs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Hazard:
    """A file that registers a loadable op or its kernels, and that the wheel would link in."""

    op: TreeOp
    file: str
    route: Route


class Ownership:
    def __init__(self, tree: SourceTree, names: Collection[str], ops: Sequence[TreeOp]) -> None:
        self._tree = tree
        self._graph = BuildGraph(tree, names)
        self._ops = ops
        self._routes: dict[str, Route | None] = {}

    @cached_property
    def op_owned(self) -> frozenset[str]:
        """The files that the wheel's key leaves out."""
        sources = {name for op in self._ops for name in self._sources(op)}
        folders = {
            op.target.package
            for op in self._ops
            if op.target and op.target.package.startswith(f"{USER_OPS}/")
        }
        candidates = sources | self._private_headers(sources)
        inside = tuple(f"{folder}/" for folder in folders)
        for folder in folders:
            shared = any(not name.startswith(inside) for name in self._graph.mentioning(folder))
            candidates |= {n for n in self._graph.below(folder) if not (shared and _is_starlark(n))}
        unused = {name for name in candidates if not self._route(name)}
        return frozenset(unused | self._only_globbed(candidates - unused, unused))

    def hazards(self) -> Iterator[Hazard]:
        for op in self._ops:
            rules = self._closure(op.target, lambda package: package.startswith(USER_OPS))
            for name in sorted(self._sources(op).union(*map(self._rule_sources, rules))):
                route = None if name.endswith(HEADER_SUFFIXES) else self._route(name)
                if route and route.linked and _REGISTRATION.search(self._tree.read(name)):
                    yield Hazard(op, name, route)

    def exclusions(self) -> Iterator[tuple[BuildFile, Glob, str]]:
        """Each glob that sweeps a hazard's op into the wheel, with a name for it to exclude."""
        hazards = list(self.hazards())
        hazardous = {hazard.file for hazard in hazards}
        sources = hazardous.union(*(self._sources(hazard.op) for hazard in hazards))
        # A helper whose header the wheel's own sources include must stay.
        headers = {name for name in sources if name.endswith(HEADER_SUFFIXES)}
        unneeded = self._only_globbed(headers, sources - headers)
        needed = {posixpath.splitext(name)[0] for name in headers - unneeded}
        for name in sources:
            if name in hazardous or posixpath.splitext(name)[0] not in needed:
                for route in self._graph.routes(name):
                    if route.glob:
                        yield route.build_file, route.glob, self._graph.label_of(name).name

    def inputs_of(self, op: TreeOp) -> set[str]:
        """The op-owned files that building this op's target can read."""
        labels = {name: self._graph.label_of(name) for name in self.op_owned}
        with_ops = {label.package for label in labels.values()}
        rules = self._closure(op.target, with_ops.__contains__)
        named = set().union(*(self._graph.files_of(r, a) for r in rules for a in r.attributes))
        packages = {rule.label.package for rule in rules} | {op.target and op.target.package}
        others = {name for other in self._ops if other != op for name in self._sources(other)}
        return {
            name
            for name, label in labels.items()
            if name in named
            or name.endswith(".bzl")
            or (label.package in packages and not (rules and name in others))
        }

    def _sources(self, op: TreeOp) -> set[str]:
        rule = self._graph.rule(op.target) if op.target else None
        return {*op.sources, *(self._rule_sources(rule) if rule else ())}

    def _rule_sources(self, rule: Rule) -> set[str]:
        return self._graph.files_of(rule, "srcs") | self._graph.files_of(rule, "gpu_srcs")

    def _closure(self, target: Label | None, follow: Callable[[str], bool]) -> list[Rule]:
        """A target's rule and those that it depends on, within the packages to follow."""
        rules: dict[Label, Rule] = {}
        pending = [target] if target else []
        while pending:
            label = pending.pop()
            if label not in rules and (rule := self._graph.rule(label)):
                rules[label] = rule
                named = (each for attribute in rule.attributes for each in rule.labels(attribute))
                pending += [each for each in named if follow(each.package)]
        return list(rules.values())

    def _private_headers(self, sources: set[str]) -> set[str]:
        """Headers that the sources include, and that none of TensorFlow's own rules lists."""
        found: set[str] = set()
        pending = list(sources)
        while pending:
            includer = pending.pop()
            package = self._graph.label_of(includer).package
            for name in self._includes(includer) - found - sources:
                label = self._graph.label_of(name)
                if label.package == package and (
                    package == USER_OPS or not any(self._graph.uses(label))
                ):
                    found.add(name)
                    pending.append(name)
        return found

    def _only_globbed(self, taken_in: set[str], owned: set[str]) -> set[str]:
        """Headers that a glob in user_ops sweeps up, though nothing in the wheel includes them."""
        headers = {
            name
            for name in taken_in
            if name.endswith(HEADER_SUFFIXES) and self._graph.label_of(name).package == USER_OPS
        }
        pending = list(set(self._graph.below(USER_OPS)) - owned - headers) if headers else []
        while pending:
            included = self._includes(pending.pop()) & headers
            headers -= included
            pending += included
        return headers

    def _includes(self, name: str) -> set[str]:
        folders = [posixpath.dirname(name), "", *(d for op in self._ops for d in op.include_dirs)]
        spelled = [include.name for include in includes(self._tree.read(name))]
        paths = (posixpath.normpath(posixpath.join(d, s)) for s in spelled for d in folders)
        return {path for path in paths if path in self._graph.names}

    def _route(self, name: str) -> Route | None:
        if name not in self._routes:
            self._routes[name] = self._graph.route(name)
        return self._routes[name]


def _is_starlark(name: str) -> bool:
    return name.endswith(".bzl") or posixpath.basename(name) in buildfile.NAMES
