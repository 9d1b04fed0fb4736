"""The directives that a source reads before any code of its own.

A precompiled header may hold only what the file would itself have read first, in the same order.
This walk is a guess at that; the preprocessor has the last word (see steps/precompiled.py).
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from opbuild.engine import files
from opbuild.tools.cxx import sourcefile

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_DIRECTIVE = re.compile(r"#\s*(\w+)\s*(.*)")
_OPENING = ("if", "ifdef", "ifndef")
_KEPT = ("define", "undef", "elif", "else", "endif", *_OPENING)


def lines(text: str) -> Iterator[str]:
    """The lines that are not blank once continuations are joined and comments are gone."""
    joined = re.sub(r"\\\r?\n", "", text.removeprefix(sourcefile.BYTE_ORDER_MARK))
    bare = _COMMENT_OR_STRING.sub(lambda match: match[0] if match[0][0] == '"' else " ", joined)
    return filter(None, map(str.strip, bare.split("\n")))


def directives(text: str) -> list[str]:
    return [line for line in lines(text) if line.startswith("#")]


def prefix(source: Path, search: Sequence[str], foreign: tuple[str, ...], heavy: str) -> str:
    """The source's leading directives, up to its last include of a header below `foreign`.

    Its own headers are stepped into and stay out, so that editing them costs no rebuild. The
    result is empty unless it includes something below `heavy`.
    """
    walk = _Walk(search, foreign, heavy)
    walk.enter(str(source))
    return "".join(f"{line}\n" for line in walk.kept[: walk.end]) if walk.worthwhile else ""


@dataclass
class _Walk:
    search: Sequence[str]
    foreign: tuple[str, ...]
    heavy: str
    kept: list[str] = field(default_factory=list)
    end: int = 0
    """How much of `kept` to use: it ends after an include, outside any conditional."""
    worthwhile: bool = False
    _seen: set[str] = field(default_factory=set)
    _depth: int = 0
    _pending: list[str] = field(default_factory=list)

    def enter(self, path: str) -> bool:
        """Whether the whole file was directives, so that the walk goes on after it."""
        if path in self._seen:
            return True
        self._seen.add(path)
        return all(self._take(line, path) for line in _without_guard(files.read_text(Path(path))))

    def _take(self, line: str, includer: str) -> bool:
        match = _DIRECTIVE.fullmatch(line)
        named = next(iter(sourcefile.includes(line)), None)
        if match and named and match.groups() == ("include", named.spelling):
            folders = [str(Path(includer).parent), *self.search] if named.is_quoted else self.search
            candidates = (os.path.normpath(Path(each, named.name)) for each in folders)
            found = next(filter(os.path.isfile, candidates), "")
            if found and not found.startswith(self.foreign):
                return self.enter(found)
            if not (found or self._depth):
                return False
            self._pending.append(found)
        elif match and match[1] in _KEPT and "__has_include" not in line:
            self._depth += (match[1] in _OPENING) - (match[1] == "endif")
        else:
            return False
        self.kept.append(line)
        if self._pending and self._depth == 0:
            self.worthwhile |= any(path.startswith(self.heavy) for path in self._pending)
            self.end, self._pending = len(self.kept), []
        return True


def _without_guard(text: str) -> list[str]:
    body = [line for line in lines(text) if not re.fullmatch(r"#\s*pragma\s+once", line)]
    guard = re.fullmatch(r"#\s*ifndef\s+(\w+)\n#\s*define\s+\1(\s+1)?", "\n".join(body[:2]))
    depth = 0
    for position, line in enumerate(body if guard else ()):
        match = _DIRECTIVE.fullmatch(line)
        depth += (match[1] in _OPENING) - (match[1] == "endif") if match else 0
        if depth == 0:
            return body[2:-1] if position == len(body) - 1 else body
    return body
