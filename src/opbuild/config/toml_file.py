"""A TOML file as people save it, and the line on which each key stands."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli

from opbuild.model.credentials import redact
from opbuild.model.errors import Failure
from opbuild.model.findings import Code

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
_MOST_PARSES = 200
_STRING_OR_COMMENT = re.compile(
    r'''"""(?:\\.|[^\\])*?(?:"""|\Z)|\'\'\'.*?(?:\'\'\'|\Z)|"(?:\\.|[^"\\\n])*"?|'[^'\n]*'?|#[^\n]*''',
    re.DOTALL,
)
_LOOKALIKES = {
    "[\u2018\u2019\u201c\u201d]": "Replace the curly quotes with straight ones.",
    "[\u00a0\u200b\ufeff]": "Remove the non-breaking or zero-width space.",
    r'"[^"]*\\': "In double quotes a backslash starts an escape; use single quotes.",
}

KeyPath = Sequence[str | int]


@dataclass(frozen=True)
class Document:
    path: Path
    text: str = ""

    @classmethod
    def read(cls, path: Path) -> "Document":
        try:
            with path.open("rb") as stream:
                data = stream.read(MAX_BYTES + 1)
        except OSError as error:
            raise invalid(f"Cannot read {path}: {error.strerror}.") from error
        if len(data) > MAX_BYTES:
            raise invalid(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB.")
        return cls(path, re.sub(r"\r\n?", "\n", _decode(path, data)))

    def parse(self) -> dict[str, Any]:
        try:
            return parse(self.text)
        except ValueError as error:
            at = re.search(r"at line (\d+)", str(error))
            lines = redact(self.text).rstrip("\n").split("\n")
            number = min(int(at[1]), len(lines)) if at else len(lines)
            line = lines[number - 1]
            hints = (hint for pattern, hint in _LOOKALIKES.items() if re.search(pattern, line))
            raise Failure.of(
                Code.CONFIG_INVALID,
                f"{self.path}, line {number}: not valid TOML: {error}.",
                next(hints, "Correct that line. Text goes in quotes, and a list in [brackets]."),
                line[:200],
            ) from error

    def line_of(self, key: KeyPath) -> int | None:
        """The line that defines a key: the first to name it after which the key exists."""
        names = [part for part in key if isinstance(part, str)]
        if not names:
            return None
        lines = self.text.split("\n")
        candidates = [number for number, line in enumerate(lines, 1) if names[-1] in line]
        low, high = 0, len(candidates)
        while low < high:
            middle = (low + high) // 2
            if _defines(lines, candidates[middle], names):
                high = middle
            else:
                low = middle + 1
        return candidates[low] if low < len(candidates) else None


def invalid(message: str, fix: str = "") -> Failure:
    return Failure.of(Code.CONFIG_INVALID, message, fix)


def parse(text: str) -> dict[str, Any]:
    """Parse TOML, or raise ValueError. Deep nesting is refused before it can cost anything."""
    depth = 0
    bare = _STRING_OR_COMMENT.sub(lambda match: "\n" * match[0].count("\n"), text)
    for number, line in enumerate(bare.split("\n"), 1):
        for bracket in re.findall(r"[][{}]", line):
            depth += 1 if bracket in "[{" else -1
            if depth > MAX_DEPTH:
                break
        if depth > MAX_DEPTH or any(part.count(".") > MAX_DEPTH for part in line.split(",")):
            raise ValueError(f"nested more than {MAX_DEPTH} deep (at line {number})")
    return tomli.loads(text)


def _defines(lines: list[str], number: int, names: list[str]) -> bool:
    for end in range(number, min(number + _MOST_PARSES, len(lines)) + 1):
        try:
            node: Any = tomli.loads("\n".join(lines[:end]))
        except ValueError:
            continue  # In the middle of a value that spans lines.
        for name in names:
            if not isinstance(node, dict) or name not in node:
                return False
            node = node[name]
        return True
    return False


def _decode(path: Path, data: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32. Like JSON, TOML starts with ASCII, which tells them apart."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = f"{path}, line {line}: not valid {error.encoding.upper()} text."
        raise invalid(message, "Save the file as UTF-8.") from error
