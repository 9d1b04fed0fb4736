"""Finding the config, applying the command line to it, and explaining what is wrong with it."""

import difflib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from opbuild.config.schema import TABLES, Config
from opbuild.config.toml_file import Document, KeyPath, invalid, parse
from opbuild.model.credentials import redact
from opbuild.model.errors import Failure
from opbuild.model.findings import Code, Finding

FILE_NAME = "opbuild.toml"
_MOST_ERRORS = 10
_RIVALS = {("tensorflow", "source"): "package", ("tensorflow", "package"): "source"}
_EXPECTED = {
    "string_type": "write it as text, in quotes",
    "list_type": 'write a list of strings: ["one", "two"]',
    "int_type": "write a whole number, without quotes",
    "bool_type": "write true or false, without quotes",
    "model_type": "it is a table of keys",
    "dict_type": "it holds tables: [ops.NAME]",
}


@dataclass(frozen=True)
class Options:
    """The options that every command takes."""

    config: Path | None = None
    python: str | None = None
    assignments: Sequence[str] = ()


@dataclass(frozen=True)
class Source:
    """Where each value came from."""

    document: Document
    overridden: dict[tuple[str, ...], str] = field(default_factory=dict)

    def problem(self, key: KeyPath, message: str, fix: str = "") -> Finding:
        return Finding(Code.CONFIG_INVALID, f"{self._where(key)}: {message}", fix)

    def _where(self, key: KeyPath) -> str:
        line = self.document.line_of(key)
        for path, option in self.overridden.items():
            if tuple(key[: len(path)]) == path or (not line and path[: len(key)] == tuple(key)):
                return option
        return f"{self.document.path}, line {line}" if line else str(self.document.path)


def find(given: Path | None) -> Path | None:
    """The config that was named, or else the nearest one upward."""
    if given:
        path = Path(os.path.expanduser(given))  # noqa: PTH111
        path = path / FILE_NAME if path.is_dir() else path
        if not path.is_file():
            raise invalid(f"There is no config file at {path}.", "Correct --config.")
        return path.parent.resolve() / path.name
    candidates = (folder / FILE_NAME for folder in (Path.cwd(), *Path.cwd().parents))
    return next((path for path in candidates if path.is_file()), None)


def load(options: Options, *, required: bool = True) -> tuple[Config, Source]:
    path = find(options.config)
    if path is None and required:
        raise invalid(
            f"There is no {FILE_NAME} in {Path.cwd()} or above it.",
            "Write one, or pass --config PATH.",
        )
    source = Source(Document.read(path) if path else Document(Path.cwd() / FILE_NAME))
    return apply(source.document.parse(), source, options), source


def apply(data: dict[str, Any], source: Source, options: Options) -> Config:
    """Put the command line's values into `data`, and validate the whole."""
    for assignment in options.assignments:
        key, value = _parse_assignment(assignment)
        _assign(data, key, value)
        source.overridden[key] = f"--set {'.'.join(key)}"
    if options.python:
        python = os.path.expanduser(options.python)  # noqa: PTH111
        python = str(Path(python).absolute()) if "/" in python else python
        _assign(data, ("tensorflow", "python"), python)
        source.overridden["tensorflow", "python"] = "--python"
    try:
        return Config.model_validate(data)
    except ValidationError as error:
        raise Failure(*(_explain(e, source) for e in error.errors()[:_MOST_ERRORS])) from error


def _parse_assignment(assignment: str) -> tuple[tuple[str, ...], object]:
    name, equals, text = assignment.partition("=")
    key = _parse_key(name)
    if not (equals and key):
        raise invalid(f"--set {assignment}: expected KEY=VALUE.", "Write, say, --set build.jobs=4.")
    try:
        (value,) = parse(f"value = {text}").values()
    except ValueError:
        return key, text
    # No key takes a fraction or a date, and `cuda.version=12.10` must keep its zero.
    return key, value if isinstance(value, str | int | list | dict) else text


def _parse_key(name: str) -> tuple[str, ...]:
    try:
        node: Any = parse(f"{name} = 0")
    except ValueError:
        return tuple(filter(None, name.strip().split(".")))
    key = []
    while isinstance(node, dict) and node:
        part, node = node.popitem()
        key.append(part)
    return tuple(key)


def _assign(data: dict[str, Any], key: tuple[str, ...], value: object) -> None:
    for part in key[:-1]:
        if not isinstance(data.get(part), dict):
            data[part] = {}
        data = data[part]
    data[key[-1]] = value
    if key in _RIVALS:
        data.pop(_RIVALS[key], None)


def _explain(error: ErrorDetails, source: Source) -> Finding:
    key = [part for part in error["loc"] if part != "[key]"]
    name = ".".join(part for part in key if isinstance(part, str))
    if error["type"] == "extra_forbidden":
        return source.problem(key, f"unknown key {name}.", _suggest(key))
    cause = _EXPECTED.get(error["type"]) or error["msg"].removeprefix("Value error, ")
    if isinstance(error["input"], dict) and error["type"] == "value_error":
        return source.problem(key, f"[{name}]: {cause}.")
    value = redact(json.dumps(error["input"], default=str, ensure_ascii=False))[:80]
    return source.problem(key, f"{name} cannot be {value}: {cause[0].lower()}{cause[1:]}.")


def _suggest(key: KeyPath) -> str:
    word = str(key[-1])
    valid = list((TABLES[str(key[0])] if len(key) > 1 else Config).model_fields)
    homes = [name for name, table in TABLES.items() if word in table.model_fields]
    if homes and not difflib.get_close_matches(word, valid, cutoff=0.85):
        return f"Move {word} under [{homes[0].replace('ops', 'ops.NAME')}]."
    return f"Did you mean {difflib.get_close_matches(word.lower(), valid, cutoff=0)[0]}?"
