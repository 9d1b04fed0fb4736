"""Pydantic's errors, reworded for the person who wrote the config."""

import difflib
import json

from pydantic_core import ErrorDetails

from opbuild.config.schema import TABLES, Config, VariantTable, heading
from opbuild.config.toml_file import KeyPath
from opbuild.model import redact

_MAX_QUOTED_LENGTH = 80
_TYPO_SIMILARITY = 0.85
_ADVICE_BY_ERROR_TYPE = {
    "string_type": "write it as text, in quotes",
    "list_type": 'write a list of strings: ["one", "two"]',
    "int_type": "write a whole number, without quotes",
    "bool_type": "write true or false, without quotes",
    "model_type": "it must be a table of keys",
}


def error_key(error: ErrorDetails) -> KeyPath:
    """Return the key that an error is about, without the "[key]" marker that pydantic adds."""
    return [part for part in error["loc"] if part != "[key]"]


def explain(error: ErrorDetails) -> tuple[str, str]:
    """Return the message for an error in the config, and a fix, which may be empty."""
    key = error_key(error)
    name = ".".join(part for part in key if isinstance(part, str))
    if error["type"] == "extra_forbidden":
        return f"unknown key {name}.", _unknown_key_fix(key)
    cause = _ADVICE_BY_ERROR_TYPE.get(error["type"]) or error["msg"].removeprefix("Value error, ")
    if error["type"] == "dict_type" and key[0] == "variants" and len(key) > 1:
        cause = _ADVICE_BY_ERROR_TYPE["model_type"]
    elif error["type"] == "dict_type":
        cause = f"it must contain tables: {heading(name)}"
    is_about_whole_table = isinstance(error["input"], dict) and error["type"] == "value_error"
    if is_about_whole_table:
        return f"[{name}]: {cause}.", ""
    return f"{name} cannot be {_quote(error['input'])}: {cause[0].lower()}{cause[1:]}.", ""


def _quote(value: object) -> str:
    """Format a value for a message. Mask before truncating, or part of a credential could show."""
    spelled = json.dumps(value, default=str, ensure_ascii=False)
    return redact(spelled)[:_MAX_QUOTED_LENGTH]


def _unknown_key_fix(key: KeyPath) -> str:
    """Return advice for an unknown key: the table that it belongs in, or a similar valid key."""
    unknown = str(key[-1])
    enclosing_table = TABLES[str(key[0])] if len(key) > 1 else Config
    valid_keys = list(enclosing_table.model_fields)
    is_typo = difflib.get_close_matches(unknown, valid_keys, cutoff=_TYPO_SIMILARITY)
    is_in_variant = enclosing_table is VariantTable
    if is_in_variant and unknown[:1].isdigit():
        return f'A name with a dot goes in quotes: [variants."{key[1]}.{unknown}"].'
    if not is_typo:
        for name, table in TABLES.items():
            if unknown not in table.model_fields or table is VariantTable:
                continue
            if is_in_variant and name in VariantTable.model_fields:
                return f"Write {heading(name).strip('[]')}.{unknown}."
            return f"Move {unknown} under {heading(name)}."
    if close := difflib.get_close_matches(unknown.lower(), valid_keys):
        return f"Did you mean {close[0]}?"
    return f"The keys here are: {', '.join(valid_keys)}."
