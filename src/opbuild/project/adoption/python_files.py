"""Finding the libraries that Python files load or setup.py builds, without running the files."""

import ast
import posixpath
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from opbuild.engine import files
from opbuild.project.adoption.statement import (
    BuiltLibrary,
    LoadedLibrary,
    Statements,
    expand,
    library_name,
)
from opbuild.tools.bazel import buildfile

_KEEP_THE_PATH = ("abspath", "realpath", "normpath", "fspath", "str", "resolve", "absolute")
_PRINT_STATEMENT = re.compile(r"((?:^|:)[ \t]*)print [^(\n](?:.*\\\n)*.*", re.MULTILINE)
_OLD_EXCEPT = re.compile(r"^([ \t]*except\b.*), *\w+:", re.MULTILINE)
_LIBRARY_PATH = re.compile(r"(.*/)?\w[\w.+-]*\.so")


def read(root: Path, name: str, statements: Statements) -> None:
    """Add the libraries that one Python file loads or builds to `statements`."""
    text = files.read_text(root / name)
    if not re.search(r"load_op_library|Extension|\.so\b", text):
        return
    try:
        module = _Module(_parse(text), root / name)
        for call in module.calls("load_op_library"):
            statements.loaded += _loaded(call, module, root)
        for call in module.calls(""):
            statements.mentioned += _mentioned(call, module, root, name)
        for call in module.calls("Extension"):
            statements.built += _built(call, module, root, posixpath.dirname(name))
    except (SyntaxError, ValueError, RecursionError):
        if "load_op_library" in text:
            statements.unreadable.append(name)


def _parse(text: str) -> ast.Module:
    """Parse a module. If it is Python 2, leave out the statements that Python 3 rejects."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(text)
        except SyntaxError:
            text = _PRINT_STATEMENT.sub(r"\1pass", text)
            return ast.parse(_OLD_EXCEPT.sub(r"\1:", text))


class _Module:
    """A parsed Python file. Each variable is assumed to have the last value assigned to it."""

    def __init__(self, tree: ast.Module, path: Path) -> None:
        self._nodes = list(ast.walk(tree))
        self._path = path
        self._variables: dict[str, ast.expr] = {}
        for node in self._nodes:
            match node:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    self._variables[name] = value

    def calls(self, ending: str) -> Iterator[ast.Call]:
        """Yield each call to a function whose name ends with `ending`."""
        for node in self._nodes:
            if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(ending):
                yield node

    def attributes_read(self, call: ast.Call) -> frozenset[str]:
        """Return the attributes used on a loaded library; all, if the file loads no other."""
        attributes = [node for node in self._nodes if isinstance(node, ast.Attribute)]
        if len(list(self.calls("load_op_library"))) == 1:
            return frozenset(node.attr for node in attributes)
        holders = {ast.unparse(call)}
        for node in self._nodes:
            if isinstance(node, ast.Assign) and node.value is call:
                holders.update(map(ast.unparse, node.targets))
        return frozenset(node.attr for node in attributes if ast.unparse(node.value) in holders)

    def strings(self, expression: ast.AST) -> list[str]:
        """Return the string constants in an expression, following variables."""
        found, seen, pending = [], set(), [expression]
        while pending:
            for node in ast.walk(pending.pop()):
                match node:
                    case ast.Constant(value=str(text)):
                        found.append(text)
                    case ast.Name(id=name) if name in self._variables and name not in seen:
                        seen.add(name)
                        pending.append(self._variables[name])
        return found

    def path(self, expression: ast.expr) -> str:
        """Evaluate a path expression. Raise ValueError if that needs the code to be run."""
        match expression:
            case ast.Constant(value=str(text)):
                return text
            case ast.Name(id="__file__"):
                return str(self._path)
            case ast.Name(id=name) if name in self._variables:
                return self.path(self._variables[name])
            case ast.BinOp(left, ast.Add(), right):
                return self.path(left) + self.path(right)
            case ast.BinOp(left, ast.Div(), right):
                return posixpath.join(self.path(left), self.path(right))
            case ast.Attribute(value, "parent"):
                return posixpath.dirname(self.path(value))
            case ast.Call(function, arguments):
                return self._path_from_call(function, arguments)
        raise ValueError(ast.unparse(expression))

    def _path_from_call(self, function: ast.expr, arguments: list[ast.expr]) -> str:
        name = ast.unparse(function).rpartition(".")[2]
        parts = [self.path(argument) for argument in arguments]
        if not parts and isinstance(function, ast.Attribute):
            parts = [self.path(function.value)]
        if parts and name in ("join", "Path", *_KEEP_THE_PATH):
            return posixpath.join(*parts)
        if parts and name == "dirname":
            return posixpath.dirname(parts[0])
        if parts and name == "get_path_to_datafile":
            return str(self._path.parent / parts[0])
        raise ValueError(name)


def _loaded(call: ast.Call, module: _Module, root: Path) -> Iterator[LoadedLibrary]:
    for argument in call.args[:1]:
        try:
            spellings = [posixpath.normpath(module.path(argument))]
        except (ValueError, RecursionError):
            spellings = module.strings(argument)
        for path in filter(_LIBRARY_PATH.fullmatch, spellings):
            in_project = path.removeprefix(f"{root}/") if path.startswith(f"{root}/") else None
            yield LoadedLibrary(library_name(path), in_project, module.attributes_read(call))


def _mentioned(call: ast.Call, module: _Module, root: Path, file: str) -> Iterator[LoadedLibrary]:
    """Yield the library of a call like `Loader("ops/a.so")`, if a package has the folder `ops`.

    A bare name, as in `Loader("a.so")`, counts if a Bazel rule in the caller's folder has it.
    """
    try:
        text = module.path(call.args[0]) if call.args else ""
    except (ValueError, RecursionError):
        return
    path, folder = Path(text), Path(file).parent
    if not _LIBRARY_PATH.fullmatch(text) or path.is_absolute() or ".." in path.parts:
        return
    if len(path.parts) == 1:
        paths = [folder / path] if text in _bazel_rules(root / folder) else []
    else:
        packages = [each for each in Path(file).parents if (root / each / "__init__.py").exists()]
        paths = [each / path for each in packages if (root / each / path.parent).is_dir()]
    if len(paths) == 1:
        yield LoadedLibrary(library_name(text), str(paths[0]), frozenset())


def _bazel_rules(folder: Path) -> list[str]:
    """Return the names of the rules in a folder's BUILD file."""
    path = buildfile.find(folder)
    return [rule.label.name for rule in buildfile.read(path, "").rules] if path else []


def _built(call: ast.Call, module: _Module, root: Path, folder: str) -> Iterator[BuiltLibrary]:
    """Yield the library that a call of setuptools' `Extension(name, sources)` declares."""
    arguments: dict[str | None, ast.expr] = dict(zip(("name", "sources"), call.args, strict=False))
    arguments.update((keyword.arg, keyword.value) for keyword in call.keywords)
    if "name" not in arguments or "sources" not in arguments:
        return
    sources = []
    for pattern in module.strings(arguments["sources"]):
        sources += expand(root, folder, pattern)
    for name in module.strings(arguments["name"])[-1:]:
        package, _, last = name.rpartition(".")
        yield BuiltLibrary(last, frozenset(sources), module=name if package else None)
