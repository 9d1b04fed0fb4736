"""Turning typed values into JSON and back, with validation."""

import json
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

T = TypeVar("T")


def to_json(kind: Any, value: object) -> Any:
    return _adapter(kind).dump_python(value, mode="json")


def from_json(kind: type[T], data: object) -> T:
    """Convert JSON data to a value of type `kind`. Raise ValueError if the data is invalid."""
    value: T = _adapter(kind).validate_python(data)  # type: ignore[arg-type]
    return value


def load(kind: type[T], path: Path) -> T | None:
    """Read a JSON file as a value of type `kind`. Return None if it is missing or invalid."""
    try:
        return from_json(kind, json.loads(path.read_bytes()))
    except (OSError, ValueError):
        return None


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
