"""Finds the config, applies command-line overrides, and validates the result."""

import difflib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from opbuild.config.location import FILE_NAME, named_config, nearest_config
from opbuild.config.mistakes import error_key, explain
from opbuild.config.schema import Config, VariantTable
from opbuild.config.toml_file import Document, KeyPath, invalid, parse, quote_key
from opbuild.model import Code, Failure, Finding, Profile

_MAX_ERRORS = 10
# Setting a key on the left, on the command line or in a variant, unsets the keys on the right.
_EXCLUSIVE_KEYS: dict[tuple[str, ...], tuple[str, ...]] = {
    ("tensorflow", "source"): ("package",),
    ("tensorflow", "package"): ("source", "git", "ref", "patches"),
}


@dataclass(frozen=True)
class Options:
    """The options that every command takes."""

    config: Path | None = None
    python: str | None = None
    assignments: Sequence[str] = ()
    profile: Profile = Profile.RELEASE
    variants: Sequence[str] = ()
    all_variants: bool = False


@dataclass(frozen=True)
class ConfigOrigin:
    """Where each value of a config came from: the file, or an option that overrides it."""

    document: Document
    overridden: dict[tuple[str, ...], str] = field(default_factory=dict)
    """For each key that the command line set, the option that set it."""
    variant: str | None = None
    """The variant that was applied to the config, or None for the base config."""

    def problem(self, key: KeyPath, message: str, fix: str = "") -> Finding:
        """Return a `config-invalid` finding, prefixed with the line or option that set `key`."""
        message = f"{self._place_of(key)}: {message}"
        return Finding(Code.CONFIG_INVALID, message, fix, variant=self.variant)

    def table_problem(self, kind: str, name: str, key: str, message: str, fix: str = "") -> Finding:
        """Return a `config-invalid` finding about a key in a named table, such as [ops.NAME]."""
        return self.problem([kind, name, key], f"[{kind}.{name}]: {message}", fix)

    def _place_of(self, key: KeyPath) -> str:
        """Return where a key was set: a command-line option, or else the config's path and line."""
        spellings = [key]
        if self.variant:
            spellings.insert(0, ["variants", self.variant, *key])
        in_file = next(filter(self.document.line_of, spellings), None)
        for overridden_key, option in self.overridden.items():
            set_the_key = any(_starts_with(spelling, overridden_key) for spelling in spellings)
            set_a_subkey = any(_starts_with(overridden_key, spelling) for spelling in spellings)
            if set_the_key or (set_a_subkey and not in_file):
                return option
        return self.document.place_of(in_file or key)


Loaded = tuple[Config, ConfigOrigin]


def find(given: Path | None) -> Path | None:
    """Return the config at `given`, or else the nearest config in or above the current folder."""
    if not given:
        return nearest_config()
    path = named_config(given)
    if not path.is_file():
        raise invalid(f"There is no config file at {path}.", "Correct the path after --config.")
    return path.parent.resolve() / path.name


def no_config() -> Failure:
    message = f"There is no {FILE_NAME} in {Path.cwd()} or above it."
    return invalid(message, "Run `opbuild init` to write one, or pass --config PATH.")


def load(options: Options, *, required: bool = True) -> Loaded:
    """Load the config and apply the options. Unless `required`, a missing file counts as empty."""
    return _with_overrides(_read(options, required=required), options)


def load_all(options: Options, *, required: bool = True) -> tuple[list[Loaded], list[Loaded]]:
    """Load the base config and every variant. Return the selected configs and the other configs.

    Command-line overrides apply only to the selected configs.
    """
    document = _read(options, required=required)
    # `--set variants.NAME.KEY=VALUE` defines a variant, so it applies to every config.
    defining = list(filter(_defines_a_variant, options.assignments))
    unchosen = Options(assignments=defining)
    has_variants = bool(defining or document.parse().get("variants"))
    is_base_chosen = not (options.variants or (options.all_variants and has_variants))
    config, origin = _with_overrides(document, options if is_base_chosen else unchosen)
    _require_known_variants(options.variants, list(config.variants))

    chosen: list[Loaded] = []
    others: list[Loaded] = []
    (chosen if is_base_chosen else others).append((config, origin))
    for name, table in config.variants.items():
        if options.all_variants or name in options.variants:
            chosen.append(_with_overrides(document, options, name, table))
        else:
            others.append(_with_overrides(document, unchosen, name, table))
    return chosen, others


def apply(data: dict[str, Any], origin: ConfigOrigin, options: Options) -> Config:
    """Apply command-line overrides to `data`, record them in `origin`, and validate the result."""
    for assignment in options.assignments:
        key, value = _parse_assignment(assignment)
        _assign(data, key, value)
        origin.overridden[key] = f"--set {'.'.join(key)}"
    if options.python:
        python = os.path.expanduser(options.python)  # noqa: PTH111
        if "/" in python:  # The path is relative to the current folder, not to the config.
            python = str(Path(python).absolute())
        _assign(data, ("tensorflow", "python"), python)
        origin.overridden["tensorflow", "python"] = "--python"
    try:
        return Config.model_validate(data)
    except ValidationError as error:
        findings = []
        for mistake in error.errors()[:_MAX_ERRORS]:
            message, fix = explain(mistake)
            findings.append(origin.problem(error_key(mistake), message, fix))
        raise Failure(*findings) from error


def _read(options: Options, *, required: bool) -> Document:
    if path := find(options.config):
        return Document.read(path)
    if required:
        raise no_config()
    return Document(Path.cwd() / FILE_NAME)


def _with_overrides(
    document: Document,
    options: Options,
    variant: str | None = None,
    table: VariantTable | None = None,
) -> Loaded:
    """Parse the file, apply the variant's settings, and then apply the command-line overrides."""
    data, origin = document.parse(), ConfigOrigin(document, variant=variant)
    if table:
        _merge(data, table.model_dump(exclude_unset=True))
    return apply(data, origin, options), origin


def _require_known_variants(names: Sequence[str], known: Sequence[str]) -> None:
    for name in names:
        if name in known:
            continue
        fix = f"Add a [variants.{quote_key(name)}] table."
        if close := difflib.get_close_matches(name, known, n=1):
            fix = f"Did you mean {close[0]}?"
        message = f"The config has no variant {name}. Known variants: {', '.join(known) or 'none'}."
        raise invalid(message, fix)


def _defines_a_variant(assignment: str) -> bool:
    key, _ = _parse_assignment(assignment)
    return key[0] == "variants"


def _parse_assignment(assignment: str) -> tuple[tuple[str, ...], object]:
    name, equals, text = assignment.partition("=")
    key = _parse_key(name)
    if not (equals and key):
        raise invalid(f"--set {assignment}: expected KEY=VALUE.", "Example: --set build.jobs=4")
    return key, _parse_value(text)


def _parse_key(name: str) -> tuple[str, ...]:
    """Split a dotted key into its names. As in TOML, a quoted name may contain dots."""
    try:
        node: Any = parse(f"{name} = 0")
    except ValueError:
        return tuple(part for part in name.strip().split(".") if part)
    key = []
    while isinstance(node, dict) and node:
        part, node = node.popitem()
        key.append(part)
    return tuple(key)


def _parse_value(text: str) -> object:
    """Parse `text` as a TOML value. If that fails, return the text as a string."""
    try:
        (value,) = parse(f"value = {text}").values()
    except ValueError:
        return text
    if isinstance(value, str | int | list | dict):
        return value
    return text  # No key takes a float or a date, and `cuda.version=12.10` must keep its zero.


def _assign(data: dict[str, Any], key: tuple[str, ...], value: object) -> None:
    """Set a key in nested tables, creating any missing tables."""
    table = data
    for name in key[:-1]:
        if not isinstance(table.get(name), dict):
            table[name] = {}
        table = table[name]
    table[key[-1]] = value
    for other in _EXCLUSIVE_KEYS.get(key[-2:], ()):
        table.pop(other, None)


def _merge(data: dict[str, Any], overrides: Mapping[str, Any], above: tuple[str, ...] = ()) -> None:
    """Merge `overrides` into `data`, the table at key path `above`. Only tables are merged.

    Any other value, such as a list, replaces the old value.
    """
    for name in overrides:
        for other in _EXCLUSIVE_KEYS.get((*above, name), ()):
            data.pop(other, None)
    for name, value in overrides.items():
        if isinstance(value, dict) and isinstance(data.get(name), dict):
            _merge(data[name], value, (*above, name))
        else:
            data[name] = value


def _starts_with(key: KeyPath, prefix: KeyPath) -> bool:
    return tuple(key[: len(prefix)]) == tuple(prefix)
