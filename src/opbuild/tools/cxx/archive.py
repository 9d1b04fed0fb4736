"""Static libraries. A thin archive stores only the relative paths of its member files."""

import os
from dataclasses import replace
from pathlib import Path

from opbuild.engine.api import Command, Run
from opbuild.tools.cxx.compiler import Compiler

CREATE = "qcsD"
"""The `ar` options that create an archive with a symbol index, and without dates or owners."""

_THIN = b"!<thin>\n"
_HEADER_SIZE = 60


def archiver(compiler: Compiler, cwd: Path, run: Run) -> Command:
    """Return the `ar` that belongs to a compiler. In conda, it is not on PATH as plain `ar`."""
    question = compiler.command(["-print-prog-name=ar"], cwd)
    answer = run(replace(question, with_stderr=False))
    return replace(question, argv=[answer.output.strip()])


def thin_members(path: Path) -> list[Path]:
    """Return the files that a thin archive refers to, or [] if `path` is not a thin archive."""
    with path.open("rb") as stream:
        if stream.read(len(_THIN)) != _THIN:
            return []
        # The symbol table comes first, if there is one, and then the table of names.
        while header := stream.read(_HEADER_SIZE):
            size = header[48:58].strip()
            if not size.isdigit():
                break
            if header.startswith(b"// "):
                names = stream.read(int(size)).split(b"/\n")[:-1]
                return [path.parent / os.fsdecode(name) for name in names]
            stream.seek(int(size) + int(size) % 2, os.SEEK_CUR)
    return []


def indexed_symbols(path: Path) -> frozenset[str]:
    """Return the symbols that an archive's index lists."""
    with path.open("rb") as stream:
        header = stream.read(len(_THIN) + _HEADER_SIZE)[len(_THIN) :]
        size = header[48:58].strip()
        if not (header.startswith(b"/ ") and size.isdigit()):
            return frozenset()
        index = stream.read(int(size))
    # The names follow the symbol count and one offset per symbol, which are four bytes each.
    names = index[4 + 4 * int.from_bytes(index[:4], "big") :]
    return frozenset(os.fsdecode(names).split("\0"))
