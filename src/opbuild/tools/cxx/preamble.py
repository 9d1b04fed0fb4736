"""Finding the preprocessor directives that come before the first code in a source file.

A precompiled header may contain only what the source would read first anyway, in the same order.
This scan is a guess, which opbuild verifies with the real preprocessor.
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

HeaderPredicate = Callable[[str], bool]
"""A function that takes a header's absolute path and returns True or False."""


def lines(text: str) -> Iterator[str]:
    """Yield the non-blank lines, after joining continued lines and removing comments."""
    joined = re.sub(r"\\\r?\n", "", text)
    for line in sourcefile.without_comments(joined).split("\n"):
        if line.strip():
            yield line.strip()


def directives(text: str) -> list[str]:
    """Return a source's preprocessor directives, without comments."""
    return [line for line in lines(text) if line.startswith("#")]


def unconditional_includes(text: str) -> Iterator[sourcefile.Include]:
    """Yield a file's includes that are not inside any `#if`, other than the include guard."""
    depth = 0
    for line in _without_guard(text):
        depth += _depth_change(line)
        if depth == 0:
            yield from sourcefile.includes(line)


def prefixes(
    source: Path, search: Sequence[str], is_foreign: HeaderPredicate, is_heavy: HeaderPredicate
) -> list[str]:
    """Return each run of a source's leading directives that could be precompiled, shortest first.

    Each run ends with the include of a third-party header, and has a header that passes `is_heavy`.
    The user's own headers are replaced by their directives, so editing their code does not rebuild
    the precompiled header. `search` is the include path.
    """
    reader = _PrefixReader(search, is_foreign, is_heavy)
    reader.read(str(source))
    return reader.prefixes


class _PrefixReader:
    """Collects directives in the preprocessor's order, and stops at the first unsupported line."""

    def __init__(
        self, search: Sequence[str], is_foreign: HeaderPredicate, is_heavy: HeaderPredicate
    ) -> None:
        self.prefixes: list[str] = []
        """Each prefix ends after an include, and outside any `#if`."""
        self._search = search
        self._is_foreign = is_foreign
        self._is_heavy = is_heavy
        self._files_read: set[str] = set()
        self._conditional_depth = 0
        self._text = ""
        self._has_heavy_header = False
        self._has_new_header = False

    def read(self, path: str) -> bool:
        """Read a file. Return False if reading must stop because of an unsupported line."""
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
            self._has_new_header = True
            self._has_heavy_header |= bool(header) and self._is_heavy(header)
        elif _REPEATABLE.match(line) and "__has_include" not in line:
            self._conditional_depth += _depth_change(line)
        else:
            return False

        self._text += f"{line}\n"
        if self._has_heavy_header and self._has_new_header and self._conditional_depth == 0:
            self.prefixes.append(self._text)
            self._has_new_header = False
        return True

    def _find(self, include: sourcefile.Include, includer: str) -> str:
        """Return the path of the included header, or "" if it is not found."""
        folders = list(self._search)
        if include.is_quoted:
            folders.insert(0, str(Path(includer).parent))
        for folder in folders:
            path = os.path.normpath(Path(folder, include.name))
            if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for an unreadable folder.)
                return path
        return ""


def _depth_change(line: str) -> int:
    """Return 1 for a line that opens an `#if` block, -1 for `#endif`, and 0 otherwise."""
    if _IF.match(line):
        return 1
    if _ENDIF.match(line):
        return -1
    return 0


def _without_guard(text: str) -> list[str]:
    """Return a file's lines without `#pragma once` and without its include guard."""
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
