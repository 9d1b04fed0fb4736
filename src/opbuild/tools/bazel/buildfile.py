"""Reading BUILD files without Bazel, whose `query` would first need a tree's downloads.

Starlark parses as Python. What only a macro or a loaded name could tell is marked as unknown.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from opbuild.engine import files

NAMES = ("BUILD.bazel", "BUILD")
BYTE_ORDER_MARK = "\ufeff"
PARSE_ERRORS = (SyntaxError, ValueError, RecursionError)


@dataclass(frozen=True)
class Glob:
    include: tuple[str, ...]
    exclude: tuple[str, ...]
    call: ast.Call
    path: Path
    """The BUILD file that holds the call."""

    def matches(self, name: str) -> bool:
        def any_of(patterns: tuple[str, ...]) -> bool:
            return any(_compile(pattern).fullmatch(name) for pattern in patterns)

        return any_of(self.include) and not any_of(self.exclude)


@dataclass(frozen=True)
class Value:
    """All that an attribute may hold, over every branch of a `select`."""

    strings: tuple[str, ...] = ()
    globs: tuple[Glob, ...] = ()
    known: bool = True

    def __add__(self, other: "Value") -> "Value":
        return Value(
            self.strings + other.strings, self.globs + other.globs, self.known and other.known
        )


@dataclass(frozen=True)
class Label:
    package: str
    name: str

    @classmethod
    def parse(cls, text: str, package: str = "") -> "Label | None":
        """None for a label in another repository."""
        text = re.sub(r"^@@?(org_tensorflow)?(?=//)", "", text)
        if text.startswith("@"):
            return None
        if not text.startswith("//"):
            return cls(package, text.removeprefix(":"))
        package, _, name = text[2:].partition(":")
        return cls(package, name or package.rpartition("/")[2])

    @property
    def path(self) -> str:
        return f"{self.package}/{self.name}".lstrip("/")

    def __str__(self) -> str:
        return f"//{self.package}:{self.name}"


@dataclass(frozen=True, eq=False)
class Rule:
    label: Label
    kind: str
    line: int
    attributes: dict[str, Value]

    def labels(self, attribute: str) -> list[Label]:
        strings = self.attributes.get(attribute, Value()).strings
        return [label for text in strings if (label := Label.parse(text, self.label.package))]


@dataclass(frozen=True)
class BuildFile:
    path: Path
    rules: tuple[Rule, ...]
    loads: tuple[Label, ...]
    understood: bool

    def rule(self, name: str) -> Rule | None:
        return next((rule for rule in self.rules if rule.label.name == name), None)


def find(folder: Path) -> Path | None:
    return next((folder / name for name in NAMES if (folder / name).is_file()), None)


def parse(text: str) -> ast.Module:
    """Return the syntax tree of Starlark text, or raise one of PARSE_ERRORS."""
    # Each byte that is not UTF-8 becomes one "?", so that columns stay as they are.
    source = text.removeprefix(BYTE_ORDER_MARK).encode(errors="replace").decode()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python warns of some escapes that Starlark takes.
        return ast.parse(source)


def read(path: Path, package: str) -> BuildFile:
    try:
        module = parse(files.read_text(path))
        reader = _Reader(path, package)
        rules = tuple(rule for statement in module.body for rule in reader.rules(statement))
    except PARSE_ERRORS:
        return BuildFile(path, (), (), understood=False)
    return BuildFile(path, rules, tuple(reader.loads), understood=True)


class _Reader:
    def __init__(self, path: Path, package: str) -> None:
        self._path = path
        self.loads: list[Label] = []
        self._package = package
        self._variables: dict[str, Value] = {}

    def rules(self, statement: ast.stmt) -> Iterator[Rule]:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                self._variables[name] = self._evaluate(value)
            case ast.AugAssign(target=ast.Name(id=name) as target, value=value):
                self._variables[name] = self._evaluate(target) + self._evaluate(value)
            case ast.Expr(ast.Call(ast.Name("load"), [ast.Constant(str(text)), *_])):
                self.loads.extend(filter(None, [Label.parse(text, self._package)]))
                return
        for node in ast.walk(statement):
            if isinstance(node, ast.Call) and any(k.arg == "name" for k in node.keywords):
                attributes = {k.arg or "srcs": self._evaluate(k.value) for k in node.keywords}
                label = Label(self._package, "".join(attributes.pop("name").strings))
                yield Rule(label, ast.unparse(node.func), node.lineno, attributes)

    def _evaluate(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(value=value):
                return Value((value,) if isinstance(value, str) else ())
            case ast.Name(id=name) if name in self._variables:
                return self._variables[name]
            case ast.List(elts=parts) | ast.Tuple(elts=parts) | ast.Dict(values=parts):
                return sum(map(self._evaluate, parts), Value())
            case ast.BinOp(left, ast.Add(), right):
                return self._evaluate(left) + self._evaluate(right)
            case ast.Call(func=ast.Name(id="glob")):
                return self._glob(node)
            case ast.Call(func=ast.Name(id=name)) if name == "select" or name.startswith("if_"):
                branches = [k.value for k in node.keywords if k.arg != "no_match_error"]
                return sum(map(self._evaluate, [*node.args, *branches]), Value())
        children = (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))
        return sum(map(self._evaluate, children), Value(known=False))

    def _glob(self, call: ast.Call) -> Value:
        arguments = dict(zip(("include", "exclude"), call.args, strict=False))
        arguments |= {keyword.arg or "": keyword.value for keyword in call.keywords}
        include, exclude = (
            self._evaluate(arguments[name]) if name in arguments else Value()
            for name in ("include", "exclude")
        )
        if not (include.known and exclude.known) or include.globs:
            return Value(known=False)
        excluded = exclude.strings + tuple(p for glob in exclude.globs for p in glob.include)
        return Value(globs=(Glob(include.strings, excluded, call, self._path),))


@cache
def _compile(pattern: str) -> re.Pattern[str]:
    wildcards = {"**/": "(?:[^/]+/)*", "**": ".+", "*": "[^/]*", "?": "[^/]"}
    parts = re.split(r"(\*\*/|\*\*|\*|\?)", pattern)
    return re.compile("".join(wildcards.get(part) or re.escape(part) for part in parts))
