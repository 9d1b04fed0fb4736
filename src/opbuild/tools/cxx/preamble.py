"""The directives that a source reads before any code of its own.

A precompiled header may hold only what the file would itself have read first, in the same order.
This walk is a guess at that; the preprocessor has the last word (see steps/ops/precompiled.py).
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from opbuild.engine import files
from opbuild.tools.cxx import sourcefile

_PLAIN_INCLUDE = re.compile(r'#\s*include\s*("[^"]+"|<[^>]+>)')
_PRAGMA_ONCE = re.compile(r"#\s*pragma\s+once")
_GUARD_OPENING = re.compile(r"#\s*ifndef\s+(\w+)\n#\s*define\s+\1(\s+1)?")
_IF = re.compile(r"#\s*(if|ifdef|ifndef)\b")
_ENDIF = re.compile(r"#\s*endif\b")
# The directives, other than #include, that a precompiled header may repeat.
_REPEATABLE = re.compile(r"#\s*(define|undef|if|ifdef|ifndef|elif|else|endif)\b")

Test = Callable[[str], bool]
"""A question about a header, given its absolute path."""


def lines(text: str) -> Iterator[str]:
    """Yield the lines that are not blank once continuations are joined and comments are gone."""
    joined = re.sub(r"\\\r?\n", "", text)
    for line in sourcefile.without_comments(joined).split("\n"):
        if line.strip():
            yield line.strip()


def directives(text: str) -> list[str]:
    """Return a source's preprocessor directives, without comments."""
    return [line for line in lines(text) if line.startswith("#")]


def unconditional_includes(text: str) -> Iterator[sourcefile.Include]:
    """Yield the includes of a file that stand in no `#if` but its guard."""
    depth = 0
    for line in _without_guard(text):
        depth += _depth_change(line)
        if depth == 0:
            yield from sourcefile.includes(line)


def prefix(source: Path, search: Sequence[str], is_foreign: Test, is_heavy: Test) -> str:
    """Return a source's leading directives, up to its last include of a foreign header.

    The user's own headers are replaced by their directives, so that editing their code costs no
    rebuild. The result is empty unless it includes a heavy header. `search` is the include path.
    """
    reader = _PrefixReader(search, is_foreign)
    reader.read(str(source))
    if not any(map(is_heavy, filter(None, reader.headers))):
        return ""
    return "".join(f"{line}\n" for line in reader.prefix)


class _PrefixReader:
    """Collects directives in the preprocessor's order, until a line that is not understood.

    `prefix` always ends after an include and outside any conditional. `headers` are the foreign
    headers that it includes.
    """

    def __init__(self, search: Sequence[str], is_foreign: Test) -> None:
        self.prefix: list[str] = []
        self.headers: list[str] = []
        self._search = search
        self._is_foreign = is_foreign
        self._files_read: set[str] = set()
        self._conditional_depth = 0
        # What has been read since the last point at which the prefix could end.
        self._pending_lines: list[str] = []
        self._pending_headers: list[str] = []

    def read(self, path: str) -> bool:
        """Read a file, and return whether all of it was understood, so that reading goes on."""
        if path in self._files_read:
            return True
        self._files_read.add(path)
        text = files.read_text(Path(path))
        return all(self._read_line(line, path) for line in _without_guard(text))

    def _read_line(self, line: str, includer: str) -> bool:
        if _PLAIN_INCLUDE.fullmatch(line):
            header = self._find(sourcefile.includes(line)[0], includer)
            if header and not self._is_foreign(header):
                return self.read(header)
            # Within a conditional, a missing header may be one for another platform.
            if not header and self._conditional_depth == 0:
                return False
            self._pending_headers.append(header)
        elif _REPEATABLE.match(line) and "__has_include" not in line:
            self._conditional_depth += _depth_change(line)
        else:
            return False

        self._pending_lines.append(line)
        if self._pending_headers and self._conditional_depth == 0:
            self.prefix += self._pending_lines
            self.headers += self._pending_headers
            self._pending_lines = []
            self._pending_headers = []
        return True

    def _find(self, include: sourcefile.Include, includer: str) -> str:
        """Return the path of the header that an include means, or "" if there is none."""
        folders = list(self._search)
        if include.is_quoted:
            folders.insert(0, str(Path(includer).parent))
        for folder in folders:
            path = os.path.normpath(Path(folder, include.name))
            if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for an unreadable folder.)
                return path
        return ""


def _depth_change(line: str) -> int:
    """Return 1 for a line that opens a conditional, -1 for one that closes it, and else 0."""
    if _IF.match(line):
        return 1
    if _ENDIF.match(line):
        return -1
    return 0


def _without_guard(text: str) -> list[str]:
    """Return a file's lines without `#pragma once`, and without a guard around all of them."""
    body = [line for line in lines(text) if not _PRAGMA_ONCE.fullmatch(line)]
    if not _GUARD_OPENING.fullmatch("\n".join(body[:2])):
        return body
    depth = 0
    for line in body[:-1]:
        depth += _depth_change(line)
        if depth == 0:
            return body
    if depth + _depth_change(body[-1]) == 0:
        return body[2:-1]
    return body
