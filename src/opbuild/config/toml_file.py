"""Reads TOML files in any common encoding, and finds the line that defines a key."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli
import tomli_w

from opbuild.engine import files
from opbuild.model import Code, Failure, redact

MAX_BYTES = 1 << 20
_MAX_PARSES = 200
_MAX_QUOTED_LENGTH = 200
# Advice for a line with a syntax error, keyed by a pattern to search for in the line.
_SYNTAX_FIXES = {
    r"^\s*```": "Remove the Markdown fences that were copied with the text.",
    "[\u2018\u2019\u201c\u201d]": "Replace the curly quotes with straight ones.",
    "[\u00a0\u200b\ufeff]": "Remove the non-breaking or zero-width space.",
    r'"[^"]*\\': "In double quotes a backslash starts an escape; use single quotes.",
}

KeyPath = Sequence[str | int]
"""The path to a value in a TOML file: table names, a key, and any list indexes."""


@dataclass(frozen=True)
class Document:
    """A TOML file's path and its text, with line endings normalised to LF."""

    path: Path
    text: str = ""

    @classmethod
    def read(cls, path: Path) -> "Document":
        """Read a file, or raise a Failure that says why it cannot be read."""
        try:
            with path.open("rb") as stream:
                data = stream.read(MAX_BYTES + 1)
        except OSError as error:
            raise invalid(f"Cannot read {path}: {error.strerror}.") from error
        if len(data) > MAX_BYTES:
            raise invalid(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB.")
        try:
            text = files.decode(data)
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            message = f"{path}, line {line}: not valid {error.encoding.upper()} text."
            raise invalid(message, "Save the file as UTF-8.") from error
        return cls(path, re.sub(r"\r\n?", "\n", text))

    def parse(self) -> dict[str, Any]:
        """Return the file's tables, or raise a Failure that quotes the invalid line."""
        try:
            return parse(self.text)
        except ValueError as error:
            raise self._syntax_failure(error) from error

    def line_of(self, key: KeyPath) -> int | None:
        """Return the number of the line that defines a key, or None if the key is not defined.

        The parser does not report positions. So parse prefixes of the file that end at lines
        mentioning the key, and find the shortest prefix that defines the key.
        """
        names = [part for part in key if isinstance(part, str)]
        if not names:
            return None
        lines = self.text.split("\n")
        candidates = [number for number, line in enumerate(lines, 1) if names[-1] in line]
        first = bisect_left(candidates, True, key=lambda line: _is_defined_by(lines, line, names))
        if first == len(candidates):
            return None
        return candidates[first]

    def place_of(self, key: KeyPath) -> str:
        """Return the file's path for a message, with the key's line if it has one."""
        line = self.line_of(key)
        if line is None:
            return str(self.path)
        return f"{self.path}, line {line}"

    def _syntax_failure(self, error: ValueError) -> Failure:
        """Convert a parser error to a Failure. Without a line number, assume the last line."""
        lines = redact(self.text).rstrip("\n").split("\n")  # Mask credentials before truncating.
        number = len(lines)
        position = re.search(r"at line (\d+)", str(error))
        if position:
            number = min(int(position[1]), number)
        line = lines[number - 1]
        message = f"{self.path}, line {number}: not valid TOML: {error}."
        quoted = line[:_MAX_QUOTED_LENGTH]
        return Failure.of(Code.CONFIG_INVALID, message, _syntax_fix(line), quoted)


def invalid(message: str, fix: str = "") -> Failure:
    return Failure.of(Code.CONFIG_INVALID, message, fix)


def parse(text: str) -> dict[str, Any]:
    """Parse TOML, or raise ValueError."""
    try:
        return tomli.loads(text)
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error


def quote_key(name: str) -> str:
    """Return a key as TOML writes it: bare if possible, and otherwise in quotes."""
    return tomli_w.dumps({name: 0}).removesuffix(" = 0\n")


def _syntax_fix(line: str) -> str:
    for pattern, fix in _SYNTAX_FIXES.items():
        if re.search(pattern, line):
            return fix
    return "Correct the quoted line. Text goes in quotes, and a list in [brackets]."


def _is_defined_by(lines: list[str], number: int, names: list[str]) -> bool:
    """Return whether a key exists once the statement on line `number` has been read."""
    last = min(number + _MAX_PARSES, len(lines))
    for end in range(number, last + 1):
        try:
            tables = tomli.loads("\n".join(lines[:end]))
        except ValueError:
            continue  # This prefix ends inside a multi-line value.
        return _has_key(tables, names)
    return False


def _has_key(node: Any, names: list[str]) -> bool:
    for name in names:
        if not isinstance(node, dict) or name not in node:
            return False
        node = node[name]
    return True
