"""Finding the modules and data files that a Python module needs, by reading its source."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

_READS_PACKAGE_DATA = re.compile(rb"__file__|__path__|resource|pkgutil")
_CHECKS_EXISTENCE = re.compile(rb"\b(exists|isfile|is_file|suppress)\(")


@dataclass(frozen=True)
class Uses:
    modules: frozenset[str] = frozenset()
    file_names: frozenset[str] = frozenset()
    """The last path component of each string that may name a data file next to the module."""
    always_imported: frozenset[str] = frozenset()
    """The modules that are imported at the top level, outside any function or `if`."""

    @classmethod
    def of(cls, source: bytes, name: PurePath) -> "Uses":
        """Scan the module at path `name` in a wheel. Code in `try`/`except` counts as optional."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(source)
                nodes = list(_nodes_outside_try(tree))
        except (SyntaxError, ValueError, RecursionError):
            return cls()
        modules = {module for node in nodes for module in _imported(node, name)}
        always = frozenset(module for node in tree.body for module in _imported(node, name))
        if not _READS_PACKAGE_DATA.search(source) or _CHECKS_EXISTENCE.search(source):
            return cls(frozenset(modules), always_imported=always)
        texts = [node.value for node in nodes if isinstance(node, ast.Constant)]
        names = {text.rpartition("/")[2] for text in texts if isinstance(text, str)}
        return cls(frozenset(modules), frozenset(names), always)


def module_name(name: PurePath) -> str | None:
    """Return the import name of a file in a wheel, or None if the file is not a module."""
    stem = re.fullmatch(r"(\w+)(\.py|(\.[\w-]+)?\.so)", name.name)
    if not stem:
        return None
    return ".".join([*name.parent.parts, stem[1]]).removesuffix(".__init__")


def _nodes_outside_try(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not (isinstance(node, ast.Try) and node.handlers):
        for child in ast.iter_child_nodes(node):
            yield from _nodes_outside_try(child)


def _imported(node: ast.AST, name: PurePath) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if not isinstance(node, ast.ImportFrom):
        return []
    package = name.parts[: -node.level] if node.level else ()
    module = ".".join(filter(None, [*package, node.module]))
    return [module, *(f"{module}.{alias.name}" for alias in node.names)]


def is_test(name: PurePath) -> bool:
    """Return whether a file in a package belongs to the tests, judging by its path."""
    is_in_tests = not {"test", "tests", "testdata", "test_data"}.isdisjoint(name.parts[1:-1])
    return is_in_tests or bool(re.fullmatch(r"test_.*\.py|.*_test\.\w+|conftest\.py", name.name))
