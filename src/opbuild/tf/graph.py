"""Finding out whether TensorFlow's wheel depends on a file, by parsing the tree's BUILD files."""

import posixpath
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

from opbuild.tf.tree import PIP_PACKAGE, SourceTree
from opbuild.tools.bazel import buildfile
from opbuild.tools.bazel.buildfile import BuildFile, Glob, Label, Rule, Value

USER_OPS = "tensorflow/core/user_ops"

# Rules that every tree links into the wheel, through macros that cannot be followed here.
_IN_THE_WHEEL = {
    Label(USER_OPS, "user_ops_op_lib"),
    Label("tensorflow/core", "ops"),
    Label("tensorflow/core", "all_kernels"),
    Label("tensorflow/core", "all_kernels_impl"),
}
# Attributes that name no inputs, and attributes whose files are shipped but not linked.
_NOT_INPUTS = {"visibility", "tags", "copts", "linkopts", "defines", "packages", "outs", "out"}
_NOT_LINKED = {"data", "hdrs", "textual_hdrs", "headers"}
_PLAIN_RULES = {"cc_library", "alias", "filegroup"}
_STARLARK_ENDINGS = (".bzl", *(f"/{name}" for name in buildfile.NAMES))
# The search for a route gives up after this many rules.
_MAX_RULES = 300


@dataclass(frozen=True)
class Route:
    """A dependency path from a file to TensorFlow's wheel. It starts at `rule`, in `build_file`."""

    build_file: BuildFile
    rule: Rule | None = None
    glob: Glob | None = None
    certain: bool = True
    """False if only Bazel could tell whether the route exists."""
    linked: bool = True
    """False if TensorFlow's wheel only ships the file, as data or a header, without linking it."""


class BuildGraph:
    """A tree's BUILD files, parsed on demand. `names` are the relative paths of all its files."""

    def __init__(self, tree: SourceTree, names: Collection[str]) -> None:
        self._tree = tree
        self.names = names
        self._build_file = cache(self._read_build_file)
        self.mentioning = cache(self._find_mentions)

    def rule(self, label: Label) -> Rule | None:
        build_file = self._build_file(label.package)
        return build_file.rule(label.name) if build_file else None

    def label_of(self, name: str) -> Label:
        """Return a file's label. Its package is the nearest enclosing folder with a BUILD file."""
        package = posixpath.dirname(name)
        while package and not self._build_file(package):
            package = posixpath.dirname(package)
        return Label(package, name.removeprefix(package).lstrip("/"))

    def files_of(self, rule: Rule, attribute: str) -> set[str]:
        """Return the files that a rule's attribute names, explicitly or by a glob."""
        found = {label.path for label in rule.labels(attribute) if label.path in self.names}
        package = rule.label.package
        for glob in rule.attributes.get(attribute, Value()).globs:
            for label in map(self.label_of, self.below(package)):
                if label.package == package and glob.matches(label.name):
                    found.add(label.path)
        return found

    def below(self, folder: str) -> list[str]:
        prefix = f"{folder}/".lstrip("/")
        return [name for name in self.names if name.startswith(prefix)]

    def route(self, name: str) -> Route | None:
        """Return a file's route into TensorFlow's wheel. Prefer linked, then certain routes."""
        return max(self.routes(name), key=lambda route: (route.linked, route.certain), default=None)

    def routes(self, name: str) -> Iterator[Route]:
        """Yield each route, even if uncertain, by which TensorFlow's wheel depends on a file."""
        label = self.label_of(name)
        build_file = self._build_file(label.package)
        if build_file and not build_file.understood:
            yield Route(build_file, certain=False)
        for use in self.uses(label):
            if route := self._extend_to_wheel(use):
                yield route

    def uses(self, label: Label) -> Iterator[Route]:
        """Yield a one-step route for each rule that uses, or might use, a file or a rule."""
        is_file = label.path in self.names
        for package in self._packages_that_may_use(label):
            build_file = self._build_file(package)
            if not build_file:
                continue
            for rule in build_file.rules:
                yield from _uses_by_label(build_file, rule, label)
                if is_file and package == label.package:
                    yield from _uses_by_pattern(build_file, rule, label.name)

    def _read_build_file(self, package: str) -> BuildFile | None:
        path = buildfile.find(self._tree.root / package)
        return buildfile.read(path, package) if path else None

    def _find_mentions(self, package: str) -> list[str]:
        """Return the BUILD and .bzl files in which a package's name appears."""
        spellings = (f"//{package}:", f'//{package}"', f"//{package}'")
        found = []
        for name, text in self._starlark_texts.items():
            if any(spelling in text for spelling in spellings):
                found.append(name)
        return found

    def _packages_that_may_use(self, label: Label) -> list[str]:
        packages = [label.package]
        for name in self.mentioning(label.package):
            if not name.endswith(".bzl"):
                packages.append(posixpath.dirname(name))
        return list(dict.fromkeys(packages))

    def _extend_to_wheel(self, start: Route) -> Route | None:
        """Follow a rule's reverse dependencies to TensorFlow's wheel. None if none gets there."""
        assert start.rule
        queue = deque([(start.rule, True)])
        seen = {(start.rule.label, True)}
        used_by_macro = False
        while queue:
            rule, linked = queue.popleft()
            if rule.label in _IN_THE_WHEEL or rule.label.package.startswith(PIP_PACKAGE):
                return replace(start, linked=start.linked and linked)
            if len(seen) > _MAX_RULES:
                return replace(start, certain=False, linked=start.linked and linked)
            if self._is_named_in_macro(rule.label):
                used_by_macro = True
            for use in self.uses(rule.label):
                assert use.rule
                # Track linked routes separately and first, so that a data route cannot hide them.
                is_linked = linked and use.linked
                if (use.rule.label, is_linked) in seen:
                    continue
                seen.add((use.rule.label, is_linked))
                if is_linked:
                    queue.appendleft((use.rule, True))
                else:
                    queue.append((use.rule, False))
        if used_by_macro:
            return replace(start, certain=False)
        return None

    def _is_named_in_macro(self, label: Label) -> bool:
        for name in self.mentioning(label.package):
            if name.endswith(".bzl") and f'"{label}"' in self._starlark_texts[name]:
                return True
        return False

    @cached_property
    def _starlark_texts(self) -> dict[str, str]:
        return {name: self._tree.read(name) for name in self.names if is_starlark(name)}


def is_starlark(name: str) -> bool:
    return f"/{name}".endswith(_STARLARK_ENDINGS)


def _uses_by_label(build_file: BuildFile, rule: Rule, label: Label) -> Iterator[Route]:
    """Yield a one-step route for each attribute of `rule` that lists `label`."""
    if rule.label == label:
        return
    for attribute in rule.attributes.keys() - _NOT_INPUTS:
        if label in rule.labels(attribute):
            yield Route(build_file, rule, linked=attribute not in _NOT_LINKED)


def _uses_by_pattern(build_file: BuildFile, rule: Rule, name: str) -> Iterator[Route]:
    """Yield a route for each implicit use of a file: a glob, a `prefix` or unknown sources."""
    for attribute, value in rule.attributes.items():
        for glob in value.globs:
            if glob.matches(name):
                yield Route(build_file, rule, glob, linked=attribute not in _NOT_LINKED)
    # tf_kernel_library uses every file that starts with its `prefix`, except tests.
    prefixes = rule.attributes.get("prefix", Value()).strings
    if name.startswith(prefixes) and "test" not in name:
        yield Route(build_file, rule)
    if _has_unknown_sources(rule):
        yield Route(build_file, rule, certain=False)


def _has_unknown_sources(rule: Rule) -> bool:
    if "srcs" in rule.attributes:
        return not rule.attributes["srcs"].known
    # A macro may add sources itself.
    return rule.label in _IN_THE_WHEEL and rule.kind not in _PLAIN_RULES
