"""What a step last did, as it is kept on disk."""

import json
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter

from opbuild.engine import files
from opbuild.engine.digests import digest_of
from opbuild.model.findings import Finding

T = TypeVar("T")


@dataclass(frozen=True)
class Record:
    settings: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    discovered: dict[str, str] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)
    executables: tuple[str, ...] = ()
    result: Any = None
    findings: tuple[Finding, ...] = ()
    seconds: float | None = None
    doubt: str | None = None
    """Why the record cannot be trusted even where everything in it matches."""
    format: Literal[1] = 1

    @property
    def variant(self) -> str:
        """Tells apart the records that have the same key."""
        return digest_of(self.discovered)


def encode(record: Record) -> bytes:
    return files.checked({**vars(record), "findings": [vars(each) for each in record.findings]})


def read(path: Path) -> Record | None:
    """None where the file is missing, damaged, or of another format."""
    try:
        return from_json(Record, files.read_checked(path))
    except ValueError:
        return None


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def to_json(kind: Any, value: object) -> Any:
    return _adapter(kind).dump_python(value, mode="json")


def from_json(kind: type[T], data: object) -> T:
    """Raises ValueError where the data does not fit."""
    value: T = _adapter(kind).validate_python(data)  # type: ignore[arg-type]
    return value


def load(kind: type[T], path: Path) -> T | None:
    """The value in a JSON file, or None where it is missing or damaged."""
    try:
        return from_json(kind, json.loads(path.read_bytes()))
    except (OSError, ValueError):
        return None


def file_name(step: str) -> str:
    """Return a name for a step's files that no other step has: `op:A` gives `op-A`."""
    kind, colon, subject = step.partition(":")
    name = kind.replace("-", "_")  # Else `bazel-cc` and `bazel:cc` would meet.
    if colon:
        name += f"-{subject}"
    if re.fullmatch(r"[\w.-]{1,100}", name):
        return name
    readable = re.sub(r"[^\w.-]", "-", name)[:60]
    return f"{readable}-{digest_of(step)[:12]}"
