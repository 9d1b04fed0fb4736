"""Whether the wheel takes in a file, from a static reading of the tree's BUILD files."""

import posixpath
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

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
_NOT_INPUTS = {"visibility", "tags", "copts", "linkopts", "defines", "packages", "outs", "out"}
_NOT_LINKED = {"data", "hdrs", "textual_hdrs", "headers"}
_PLAIN_RULES = {"cc_library", "alias", "filegroup"}
_MOST_RULES = 300


@dataclass(frozen=True)
class Route:
    """How a file reaches the wheel: through `rule`, in `build_file`."""

    build_file: BuildFile
    rule: Rule | None = None
    glob: Glob | None = None
    certain: bool = True
    linked: bool = True
    """False where it is only shipped, as data or a header."""


class BuildGraph:
    def __init__(self, tree: SourceTree, names: Collection[str]) -> None:
        self._tree = tree
        self.names = names
        self._build_files: dict[str, BuildFile | None] = {}
        self._mentions: dict[str, list[str]] = {}

    def build_file(self, package: str) -> BuildFile | None:
        if package not in self._build_files:
            path = buildfile.find(self._tree.root / package)
            self._build_files[package] = buildfile.read(path, package) if path else None
        return self._build_files[package]

    def rule(self, label: Label) -> Rule | None:
        build_file = self.build_file(label.package)
        return build_file.rule(label.name) if build_file else None

    def label_of(self, name: str) -> Label:
        package = posixpath.dirname(name)
        while package and not self.build_file(package):
            package = posixpath.dirname(package)
        return Label(package, name[len(package) :].lstrip("/"))

    def files_of(self, rule: Rule, attribute: str) -> set[str]:
        """The files that an attribute names, outright or by a glob."""
        found = {label.path for label in rule.labels(attribute) if label.path in self.names}
        package = rule.label.package
        for glob in rule.attributes.get(attribute, Value()).globs:
            labels = (self.label_of(name) for name in self.below(package))
            found |= {x.path for x in labels if x.package == package and glob.matches(x.name)}
        return found

    def below(self, folder: str) -> list[str]:
        prefix = f"{folder}/".lstrip("/")
        return [name for name in self.names if name.startswith(prefix)]

    def mentioning(self, package: str) -> list[str]:
        """The BUILD and .bzl files in which a package's name appears."""
        if package not in self._mentions:
            spellings = (f"//{package}:", f'//{package}"', f"//{package}'")
            self._mentions[package] = [
                name for name, text in self._starlark.items() if any(s in text for s in spellings)
            ]
        return self._mentions[package]

    def route(self, name: str) -> Route | None:
        """The surest way in which the wheel takes in a file, if there is one."""
        return max(self.routes(name), key=lambda each: (each.linked, each.certain), default=None)

    def routes(self, name: str) -> Iterator[Route]:
        label = self.label_of(name)
        build_file = self.build_file(label.package)
        if build_file and not build_file.understood:
            yield Route(build_file, certain=False)
        for use in self.uses(label):
            if use.rule and (onward := self._onward(use.rule)):
                certain, linked = use.certain and onward[0], use.linked and onward[1]
                yield Route(use.build_file, use.rule, use.glob, certain, linked)

    def uses(self, label: Label) -> Iterator[Route]:
        """The rules that name a file or a rule, or that may."""
        is_file = label.path in self.names
        others = [n for n in self.mentioning(label.package) if not n.endswith(".bzl")]
        for package in dict.fromkeys([label.package, *map(posixpath.dirname, others)]):
            if build_file := self.build_file(package):
                for rule in build_file.rules:
                    yield from _naming(build_file, rule, label)
                    if is_file and package == label.package:
                        yield from _matching(build_file, rule, label.name)

    def _onward(self, start: Rule) -> tuple[bool, bool] | None:
        """Whether the wheel depends on a rule: None, or whether surely and whether by linking."""
        queue, seen, doubtful = deque([(start, True)]), {start.label}, False
        while queue:
            rule, linked = queue.popleft()
            if rule.label in _IN_THE_WHEEL or rule.label.package.startswith(PIP_PACKAGE):
                return True, linked
            if len(seen) > _MOST_RULES:
                return False, linked
            macros = (n for n in self.mentioning(rule.label.package) if n.endswith(".bzl"))
            doubtful |= any(f'"{rule.label}"' in self._starlark[name] for name in macros)
            for use in self.uses(rule.label):
                if use.rule and use.rule.label not in seen:
                    seen.add(use.rule.label)
                    # Linking routes go first, so that a data route cannot hide one.
                    (queue.appendleft if use.linked and linked else queue.append)(
                        (use.rule, linked and use.linked)
                    )
        return (False, True) if doubtful else None

    @cached_property
    def _starlark(self) -> dict[str, str]:
        endings = (".bzl", *(f"/{name}" for name in buildfile.NAMES))
        names = (name for name in self.names if name.endswith(endings) or name in buildfile.NAMES)
        return {name: self._tree.read(name) for name in names}


def _naming(build_file: BuildFile, rule: Rule, label: Label) -> Iterator[Route]:
    for attribute in rule.attributes.keys() - _NOT_INPUTS:
        if rule.label != label and label in rule.labels(attribute):
            yield Route(build_file, rule, linked=attribute not in _NOT_LINKED)


def _matching(build_file: BuildFile, rule: Rule, name: str) -> Iterator[Route]:
    for attribute, value in rule.attributes.items():
        for glob in value.globs:
            if glob.matches(name):
                yield Route(build_file, rule, glob, linked=attribute not in _NOT_LINKED)
    prefixes = rule.attributes.get("prefix", Value()).strings  # As tf_kernel_library globs it.
    if name.startswith(prefixes) and "test" not in name:
        yield Route(build_file, rule)
    is_macro = rule.label in _IN_THE_WHEEL and rule.kind not in _PLAIN_RULES
    if not rule.attributes.get("srcs", Value(known=not is_macro)).known:
        yield Route(build_file, rule, certain=False)
