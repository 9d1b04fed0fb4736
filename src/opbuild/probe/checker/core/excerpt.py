"""Copies functions out of the checker's source files, with every definition that they use."""

import ast
import functools
import os
from typing import Dict, List, NamedTuple, Sequence, Tuple


class Excerpt(NamedTuple):
    imports: List[str]
    """The statements that import from outside the checker."""
    definitions: List[str]
    """Each definition comes after those that it uses."""


class _Module(NamedTuple):
    definitions: Dict[str, Tuple[ast.stmt, str]]
    imports: Dict[str, str]
    """The import statement for each name from outside the checker."""
    neighbours: Dict[str, str]
    """The file for each name from another module of the checker."""


def excerpt(names: Sequence[Tuple[str, str]]) -> Excerpt:
    """Return the source for some top-level names. Each is given as (file, name)."""
    found = Excerpt([], [])
    files: Dict[str, str] = {}

    def add(file: str, name: str) -> None:
        module = _parsed(file)
        if name in module.neighbours:
            add(module.neighbours[name], name)
        elif name in module.imports and module.imports[name] not in found.imports:
            found.imports.append(module.imports[name])
        elif name in module.definitions and files.get(name) != file:
            if name in files:
                raise ValueError(f"Both {file} and {files[name]} define {name}.")
            files[name] = file
            statement, text = module.definitions[name]
            for node in ast.walk(statement):
                if isinstance(node, ast.Name):
                    add(file, node.id)
            found.definitions.append(text)

    for file, name in names:
        add(os.path.abspath(file), name)
    return found


@functools.lru_cache(maxsize=None)
def _parsed(file: str) -> _Module:
    with open(file, encoding="utf-8") as stream:
        lines = stream.readlines()
    statements = ast.parse("".join(lines)).body
    starts = [_first_line(statement, lines) for statement in statements]
    module = _Module({}, {}, {})
    for statement, start, end in zip(statements, starts, [*starts[1:], len(lines)]):
        text = "".join(lines[start:end]).strip("\n")
        if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
            module.definitions[statement.name] = statement, text
        elif isinstance(statement, (ast.Assign, ast.AnnAssign)):
            module.definitions[_target(statement)] = statement, text
        elif isinstance(statement, (ast.Import, ast.ImportFrom)):
            _add_imports(statement, file, module)
    return module


def _add_imports(statement: ast.stmt, file: str, module: _Module) -> None:
    for alias in getattr(statement, "names", ()):
        name = alias.asname or alias.name
        imported = f"{alias.name} as {name}" if alias.asname else name
        if not isinstance(statement, ast.ImportFrom):
            module.imports[name] = f"import {imported}"
        elif not statement.level:
            module.imports[name] = f"from {statement.module} import {imported}"
        else:
            parts = [*[".."] * statement.level, *(statement.module or "").split(".")]
            module.neighbours[name] = os.path.normpath(os.path.join(file, *parts)) + ".py"


def _target(statement: ast.stmt) -> str:
    return next(node.id for node in ast.walk(statement) if isinstance(node, ast.Name))


def _first_line(statement: ast.stmt, lines: Sequence[str]) -> int:
    """Return the index of the line where a statement's comment or first decorator begins."""
    decorators = getattr(statement, "decorator_list", ())
    index = int(min(node.lineno for node in (statement, *decorators))) - 1
    while index and lines[index - 1].startswith("#"):
        index -= 1
    return index
