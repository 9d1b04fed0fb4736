"""Which files in a tree belong to a loadable op, to TensorFlow's wheel, or wrongly to both."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from opbuild.tf.graph import USER_OPS, BuildGraph, Route, is_starlark
from opbuild.tf.tree import SourceTree
from opbuild.tools.bazel.buildfile import BuildFile, Glob, Label, Rule
from opbuild.tools.cxx.sourcefile import HEADER_SUFFIXES, includes

_REGISTRATION = re.compile(
    r"^[^/\n]*\b(REGISTER_\w+|TF_New(OpDefinition|Kernel)Builder)\s*\(", re.MULTILINE
)


@dataclass(frozen=True)
class TreeOp:
    """A loadable op's sources, target and include folders in the tree. Paths are relative to it."""

    library: str
    sources: tuple[str, ...] = ()
    target: Label | None = None
    include_dirs: tuple[str, ...] = ()


@dataclass(frozen=True)
class ShadowedSource:
    """A file that registers a loadable op or kernel, but is also linked into TensorFlow's wheel."""

    op: TreeOp
    file: str
    route: Route


class Ownership:
    """Divides a tree's files between ops and TensorFlow's wheel. `names` are relative to it."""

    def __init__(self, tree: SourceTree, names: Collection[str], ops: Sequence[TreeOp]) -> None:
        self._tree = tree
        self._graph = BuildGraph(tree, names)
        self._ops = ops
        self._route = cache(self._graph.route)

    @cached_property
    def op_owned(self) -> frozenset[str]:
        """The files that only ops use. They are not in the cache key of TensorFlow's wheel."""
        sources = self._sources_of_all(self._ops)
        candidates = sources | self._private_headers(sources) | self._files_of_op_packages()
        owned = {name for name in candidates if not self._route(name)}
        return frozenset(owned | self._unincluded_headers(candidates - owned, owned))

    def shadowed_sources(self) -> Iterator[ShadowedSource]:
        """Yield each op source with registrations that TensorFlow's wheel would also link."""
        for op in self._ops:
            sources = self._sources(op)
            for rule in self._rules_needed(op, lambda package: package.startswith(USER_OPS)):
                sources |= self._rule_sources(rule)
            for name in sorted(sources):
                if name.endswith(HEADER_SUFFIXES):
                    continue
                route = self._route(name)
                if route and route.linked and _REGISTRATION.search(self._tree.read(name)):
                    yield ShadowedSource(op, name, route)

    def exclusions(self) -> Iterator[tuple[BuildFile, Glob, str]]:
        """Yield each glob that links an op's source into TensorFlow, and the name to exclude."""
        for name in self._files_to_exclude():
            for route in self._graph.routes(name):
                if route.glob:
                    yield route.build_file, route.glob, self._graph.label_of(name).name

    def inputs_of(self, op: TreeOp) -> set[str]:
        """Return the files in `op_owned` that building an op's target can read."""
        package_of = {name: self._graph.label_of(name).package for name in self.op_owned}
        op_packages = set(package_of.values())
        rules = self._rules_needed(op, lambda package: package in op_packages)

        listed: set[str] = set()
        packages = set()
        if op.target:
            packages.add(op.target.package)
        for rule in rules:
            packages.add(rule.label.package)
            for attribute in rule.attributes:
                listed |= self._graph.files_of(rule, attribute)

        # If the target's rule could not be parsed, it may use any file in its package.
        other_sources: set[str] = set()
        if rules:
            other_sources = self._sources_of_all(other for other in self._ops if other != op)

        inputs = set()
        for name, package in package_of.items():
            is_neighbour = package in packages and name not in other_sources
            if is_neighbour or name in listed or name.endswith(".bzl"):
                inputs.add(name)
        return inputs

    def _files_of_op_packages(self) -> set[str]:
        """Return the files of each subpackage of user_ops that contains an op's target."""
        packages = set()
        for op in self._ops:
            if op.target and op.target.package.startswith(f"{USER_OPS}/"):
                packages.add(op.target.package)
        prefixes = tuple(f"{package}/" for package in packages)

        found = set()
        for package in packages:
            # If another package refers to this one, it needs this one's BUILD and .bzl files.
            mentions = self._graph.mentioning(package)
            is_shared = any(not name.startswith(prefixes) for name in mentions)
            for name in self._graph.below(package):
                if not (is_shared and is_starlark(name)):
                    found.add(name)
        return found

    def _files_to_exclude(self) -> set[str]:
        """Return the shadowed sources, and their ops' files that TensorFlow does not need."""
        shadowed = list(self.shadowed_sources())
        shadowed_files = {source.file for source in shadowed}
        sources = shadowed_files | self._sources_of_all(source.op for source in shadowed)
        # Keep a helper source in the wheel if the wheel's own sources include its header.
        headers = {name for name in sources if name.endswith(HEADER_SUFFIXES)}
        needed_headers = headers - self._unincluded_headers(headers, sources - headers)
        needed_stems = set(map(_without_suffix, needed_headers))
        return shadowed_files | {
            name for name in sources if _without_suffix(name) not in needed_stems
        }

    def _sources(self, op: TreeOp) -> set[str]:
        """Return an op's sources, from the config or from the rule of its Bazel target."""
        sources = set(op.sources)
        if op.target and (rule := self._graph.rule(op.target)):
            sources |= self._rule_sources(rule)
        return sources

    def _sources_of_all(self, ops: Iterable[TreeOp]) -> set[str]:
        sources: set[str] = set()
        for op in ops:
            sources |= self._sources(op)
        return sources

    def _rule_sources(self, rule: Rule) -> set[str]:
        return self._graph.files_of(rule, "srcs") | self._graph.files_of(rule, "gpu_srcs")

    def _rules_needed(self, op: TreeOp, follow: Callable[[str], bool]) -> list[Rule]:
        """Return an op's rule and its dependencies, within the packages that `follow` accepts."""
        if not op.target:
            return []
        rules: dict[Label, Rule] = {}
        pending = [op.target]
        while pending:
            label = pending.pop()
            rule = self._graph.rule(label)
            if not rule or label in rules:
                continue
            rules[label] = rule
            for attribute in rule.attributes:
                pending += [used for used in rule.labels(attribute) if follow(used.package)]
        return list(rules.values())

    def _private_headers(self, sources: set[str]) -> set[str]:
        """Return the headers that `sources` include and that no TensorFlow rule lists."""
        found: set[str] = set()
        pending = list(sources)
        while pending:
            includer = pending.pop()
            package = self._graph.label_of(includer).package
            for name in self._includes(includer) - found - sources:
                label = self._graph.label_of(name)
                if label.package != package:
                    continue
                if package == USER_OPS or not any(self._graph.uses(label)):
                    found.add(name)
                    pending.append(name)
        return found

    def _unincluded_headers(self, names: set[str], owned: set[str]) -> set[str]:
        """Return the user_ops headers in `names` that are included only by `owned` files.

        A glob adds such a header to a TensorFlow rule, but no compile of TensorFlow reads the
        header.
        """
        headers = set()
        for name in names:
            if name.endswith(HEADER_SUFFIXES) and self._graph.label_of(name).package == USER_OPS:
                headers.add(name)
        if not headers:
            return headers
        pending = list(set(self._graph.below(USER_OPS)) - owned - headers)
        while pending:
            included = self._includes(pending.pop()) & headers
            headers -= included
            pending += included
        return headers

    def _includes(self, name: str) -> set[str]:
        """Return every file in the tree that an #include in the file `name` could refer to."""
        folders = [posixpath.dirname(name), ""]
        for op in self._ops:
            folders += op.include_dirs
        found = set()
        for include in includes(self._tree.read(name)):
            for folder in folders:
                path = posixpath.normpath(posixpath.join(folder, include.name))
                if path in self._graph.names:
                    found.add(path)
        return found


def _without_suffix(name: str) -> str:
    return posixpath.splitext(name)[0]
