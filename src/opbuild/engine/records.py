"""What each step last did, and which files opbuild has made."""

import json
import re
import threading
from collections.abc import Iterable, Mapping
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
    """A name for a step's files that no other step has."""
    plain = step.replace(":", "-", 1)
    if re.fullmatch(r"[\w.-]{1,100}", plain):
        return plain
    return re.sub(r"[^\w.-]", "-", plain)[-60:] + "-" + digest_of(step)[:12]


class Records:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, step: str) -> Record | None:
        return read(self._path(step))

    def put(self, step: str, record: Record) -> None:
        files.write(self._path(step), encode(record))

    def _path(self, step: str) -> Path:
        return self._folder / f"{file_name(step)}.json"


class Ledger:
    """Each file that a step made, with its digest: the proof that opbuild may delete it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()

    def read(self) -> dict[str, str]:
        made: dict[str, str] = {}
        for line in files.read_text(self._path).splitlines():
            try:
                made.update(json.loads(line))
            except (ValueError, TypeError):
                continue  # A line that a kill cut short.
        return made

    def add(self, outputs: Mapping[str, str]) -> None:
        if outputs:
            with self._lock, self._path.open("a") as stream:
                stream.write(f"\n{json.dumps(outputs)}")

    def forget(self, names: Iterable[str]) -> None:
        gone = set(names)
        kept = {name: digest for name, digest in self.read().items() if name not in gone}
        files.write(self._path, json.dumps(kept))
