"""What a Python module plainly needs, as far as its text shows: other modules, and data files."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

_LOOKS_BESIDE_ITSELF = re.compile(rb"__file__|__path__|resource|pkgutil")
_ASKS_FIRST = re.compile(rb"\b(exists|isfile|is_file|suppress)\(")


@dataclass(frozen=True)
class Uses:
    modules: frozenset[str] = frozenset()
    file_names: frozenset[str] = frozenset()
    """The last part of each string that may be the path of a file beside the module."""

    @classmethod
    def of(cls, source: bytes, name: PurePath) -> "Uses":
        """Read the module that has this name in a wheel. What it only tries is not needed."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                nodes = list(_unguarded(ast.parse(source)))
        except (SyntaxError, ValueError, RecursionError):
            return cls()
        modules = {module for node in nodes for module in _imported(node, name)}
        if not _LOOKS_BESIDE_ITSELF.search(source) or _ASKS_FIRST.search(source):
            return cls(frozenset(modules))
        texts = [node.value for node in nodes if isinstance(node, ast.Constant)]
        names = {text.rpartition("/")[2] for text in texts if isinstance(text, str)}
        return cls(frozenset(modules), frozenset(names))


def module_name(name: PurePath) -> str | None:
    """Return the name by which a file in a wheel is imported, if it is a module."""
    stem = re.fullmatch(r"(\w+)(\.py|(\.[\w-]+)?\.so)", name.name)
    if not stem:
        return None
    return ".".join([*name.parent.parts, stem[1]]).removesuffix(".__init__")


def _unguarded(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not (isinstance(node, ast.Try) and node.handlers):
        for child in ast.iter_child_nodes(node):
            yield from _unguarded(child)


def _imported(node: ast.AST, name: PurePath) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if not isinstance(node, ast.ImportFrom):
        return []
    package = name.parts[: -node.level] if node.level else ()
    module = ".".join(filter(None, [*package, node.module]))
    return [module, *(f"{module}.{alias.name}" for alias in node.names)]


def is_test(name: PurePath) -> bool:
    """Return whether a file in a package is, by its name or its folder's, part of the tests."""
    is_in_tests = not {"test", "tests", "testdata", "test_data"}.isdisjoint(name.parts[1:-1])
    return is_in_tests or bool(re.fullmatch(r"test_.*\.py|.*_test\.\w+|conftest\.py", name.name))
