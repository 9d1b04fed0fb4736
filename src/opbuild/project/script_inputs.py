"""Finding the project's files that a command or a script names, by reading the scripts."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from opbuild.engine.api import World
from opbuild.project.packaging import package_roots

_SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".pl", "")
_LARGEST_SCRIPT = 1 << 20
_WORD = re.compile(r"""(["']?)([\w.+/-]*\w)""")
# `Uses` finds what a valid module must import. This pattern finds what any script may import: also
# in a `try` block, or in Python code that a shell script contains.
_IMPORT = re.compile(r"^\s*(?:from\s+(\.*)([\w.]*)\s+)?import\s+(\([^)]*|[^\n#;]+)", re.MULTILINE)
_COMMENT_OR_ALIAS = re.compile(r"#.*|\sas\s+\w+")


def used_by_command(words: Sequence[str], world: World) -> set[Path]:
    """Return the files and folders named by a command or, recursively, by the scripts it names."""
    found = set(_named_in(" ".join(words), world.root, world))
    whole = (Path(os.path.normpath(world.root / word)) for word in words)  # They may have spaces.
    found.update(path for path in whole if world.root in path.parents and os.path.isfile(path))  # noqa: PTH113
    for option, value in pairwise(words):
        if option == "-m":
            found.update(_module_files(f"{value}.__main__", world.root, world))
        elif option == "-c":
            found.update(_named_in(value.replace(";", "\n"), world.root, world))
    pending = list(found)
    while pending:
        path = pending.pop()
        is_script = path.suffix in _SCRIPT_SUFFIXES and world.is_file(path)
        if is_script and path.stat().st_size <= _LARGEST_SCRIPT:
            new = set(_named_in(world.text(path), path.parent, world)) - found
            found |= new
            pending += new
    return found


def _named_in(text: str, folder: Path, world: World) -> Iterator[Path]:
    bases = list(dict.fromkeys([folder, *package_roots(world.root)]))
    for quote, word in set(_WORD.findall(text)):
        for base in bases:
            path = Path(os.path.normpath(base / word.lstrip("/")))
            is_inside = world.root in path.parents
            # An unquoted word may be part of a comment, so it never counts as a folder.
            if is_inside and (os.path.isfile(path) or (quote and os.path.isdir(path))):  # noqa: PTH112, PTH113
                yield path
    yield from imported_by(text, folder, bases, world)


def imported_by(text: str, folder: Path, bases: Sequence[Path], world: World) -> Iterator[Path]:
    """Yield the files that a module in `folder` imports, if its import path is `bases`."""
    for dots, package, names in _IMPORT.findall(re.sub(r"\\\r?\n", " ", text)):
        # `from package import *` has no name, but imports the package.
        for name in re.findall(r"[\w.]+", _COMMENT_OR_ALIAS.sub("", names)) or [""]:
            for base in [[folder, *folder.parents][: len(dots)][-1]] if dots else bases:
                yield from _module_files(f"{package}.{name}", base, world)


def _module_files(module: str, base: Path, world: World) -> Iterator[Path]:
    """Yield the files that Python runs to import the dotted name `module` from folder `base`."""
    for part in filter(None, module.split(".")):
        base /= part
        yield from filter(world.is_file, [base.with_name(f"{part}.py"), base / "__init__.py"])
