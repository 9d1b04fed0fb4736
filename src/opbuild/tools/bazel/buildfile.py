"""Reading BUILD files without `bazel query`, which would first download all dependencies.

Starlark is parsed as Python. A value that depends on a macro or a loaded name is marked unknown.
"""

import ast
import posixpath
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from opbuild.engine import files

NAMES = ("BUILD.bazel", "BUILD")
PARSE_ERRORS = (SyntaxError, ValueError, RecursionError)
# A glob's wildcards, as regular expressions.
_WILDCARDS = {"**/": "(?:[^/]+/)*", "**": ".+", "*": "[^/]*", "?": "[^/]"}


@dataclass(frozen=True)
class Glob:
    include: tuple[str, ...]
    exclude: tuple[str, ...]
    call: ast.Call
    path: Path
    """The BUILD file that holds the call."""

    def matches(self, name: str) -> bool:
        """Return whether the glob matches a file. `name` is relative to the package."""
        return _matches_any(self.include, name) and not _matches_any(self.exclude, name)


@dataclass(frozen=True)
class Value:
    """The possible contents of a rule's attribute, from all branches of any `select`."""

    strings: tuple[str, ...] = ()
    globs: tuple[Glob, ...] = ()
    known: bool = True
    """False if the attribute may contain more values that only Bazel can evaluate."""

    def __add__(self, other: "Value") -> "Value":
        return Value(
            self.strings + other.strings, self.globs + other.globs, self.known and other.known
        )


@dataclass(frozen=True)
class Label:
    """The name of a rule or a file in the main repository: //package:name."""

    package: str
    name: str

    @classmethod
    def parse(cls, text: str, package: str = "") -> "Label | None":
        """Parse a label that is written in `package`. None if it is in an external repository."""
        text = re.sub(r"^@@?(org_tensorflow)?(?=//)", "", text)
        if text.startswith("@"):
            return None
        if not text.startswith("//"):
            return cls(package, text.removeprefix(":"))
        package, _, name = text.removeprefix("//").partition(":")
        return cls(package, name or posixpath.basename(package))

    @property
    def path(self) -> str:
        """The path of the file with this label, relative to the workspace."""
        return f"{self.package}/{self.name}".lstrip("/")

    def __str__(self) -> str:
        return f"//{self.package}:{self.name}"


@dataclass(frozen=True, eq=False)
class Rule:
    """A call with a `name` argument. `kind` is the name of the rule or macro that is called."""

    label: Label
    kind: str
    line: int
    attributes: dict[str, Value]

    def labels(self, attribute: str) -> list[Label]:
        """Return the labels in an attribute, except labels in external repositories."""
        labels = []
        for text in self.attributes.get(attribute, Value()).strings:
            if label := Label.parse(text, self.label.package):
                labels.append(label)
        return labels


@dataclass(frozen=True)
class BuildFile:
    path: Path
    rules: tuple[Rule, ...]
    understood: bool
    """False if the file could not be parsed, so its rules are unknown."""

    def rule(self, name: str) -> Rule | None:
        for rule in self.rules:
            if rule.label.name == name:
                return rule
        return None


def find(folder: Path) -> Path | None:
    """Return the BUILD file that Bazel would read in a folder, if there is one."""
    for name in NAMES:
        if (folder / name).is_file():
            return folder / name
    return None


def parse(text: str) -> ast.Module:
    """Return the syntax tree of Starlark text, or raise one of PARSE_ERRORS."""
    # Replace each byte that is not UTF-8 with one "?", so that column numbers do not change.
    source = text.encode(errors="replace").decode()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python warns about some escapes that Starlark allows.
        return ast.parse(source)


def read(path: Path, package: str) -> BuildFile:
    reader = _Reader(path, package)
    try:
        for statement in parse(files.read_text(path)).body:
            reader.read(statement)
    except PARSE_ERRORS:
        return BuildFile(path, (), understood=False)
    return BuildFile(path, tuple(reader.rules), understood=True)


class _Reader:
    """Reads the statements of a BUILD file in order, keeping track of its variables."""

    def __init__(self, path: Path, package: str) -> None:
        self.rules: list[Rule] = []
        self._path = path
        self._package = package
        self._variables: dict[str, Value] = {}

    def read(self, statement: ast.stmt) -> None:
        """Record the variable or the rules that one statement defines."""
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                self._variables[name] = self._evaluate(value)
            case ast.AugAssign(target=ast.Name(id=name) as target, value=value):
                self._variables[name] = self._evaluate(target) + self._evaluate(value)
            case ast.Expr(ast.Call(ast.Name("load"))):
                return
        for node in ast.walk(statement):
            if isinstance(node, ast.Call) and _has_name(node):
                self.rules.append(self._rule(node))

    def _rule(self, call: ast.Call) -> Rule:
        attributes = {}
        for keyword in call.keywords:
            # `**options` has no keyword. Treat it as `srcs`, since it may contain sources.
            attributes[keyword.arg or "srcs"] = self._evaluate(keyword.value)
        label = Label(self._package, "".join(attributes.pop("name").strings))
        return Rule(label, ast.unparse(call.func), call.lineno, attributes)

    def _evaluate(self, node: ast.expr) -> Value:
        """Return the strings and globs that an expression can evaluate to."""
        match node:
            case ast.Constant(value=str(text)):
                return Value((text,))
            case ast.Constant():
                return Value()
            case ast.Name(id=name) if name in self._variables:
                return self._variables[name]
            case ast.List(elts=parts) | ast.Tuple(elts=parts) | ast.Dict(values=parts):
                return self._evaluate_all(parts)
            case ast.BinOp(left, ast.Add(), right):
                return self._evaluate(left) + self._evaluate(right)
            case ast.Call(func=ast.Name(id="glob")):
                return self._glob(node)
            case ast.Call(func=ast.Name(id=name)) if name == "select" or name.startswith("if_"):
                return self._evaluate_all(_branches(node))
        children = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        return Value(known=False) + self._evaluate_all(children)

    def _evaluate_all(self, nodes: Iterable[ast.expr]) -> Value:
        return sum(map(self._evaluate, nodes), Value())

    def _glob(self, call: ast.Call) -> Value:
        include = self._argument(call, 0, "include")
        exclude = self._argument(call, 1, "exclude")
        if not (include.known and exclude.known) or include.globs:
            return Value(known=False)
        excluded = exclude.strings
        for glob in exclude.globs:
            excluded += glob.include
        return Value(globs=(Glob(include.strings, excluded, call, self._path),))

    def _argument(self, call: ast.Call, position: int, name: str) -> Value:
        """Return the value of an argument that may be given by name or by position."""
        for keyword in reversed(call.keywords):
            if keyword.arg == name:
                return self._evaluate(keyword.value)
        if position < len(call.args):
            return self._evaluate(call.args[position])
        return Value()


def _has_name(call: ast.Call) -> bool:
    return any(keyword.arg == "name" for keyword in call.keywords)


def _branches(call: ast.Call) -> list[ast.expr]:
    """Return the alternatives passed to `select`, or to a macro such as `if_cuda`."""
    branches = list(call.args)
    for keyword in call.keywords:
        if keyword.arg != "no_match_error":
            branches.append(keyword.value)
    return branches


def _matches_any(patterns: Iterable[str], name: str) -> bool:
    return any(_compile(pattern).fullmatch(name) for pattern in patterns)


@cache
def _compile(pattern: str) -> re.Pattern[str]:
    parts = re.split(r"(\*\*/|\*\*|\*|\?)", pattern)
    return re.compile("".join(_WILDCARDS.get(part) or re.escape(part) for part in parts))
