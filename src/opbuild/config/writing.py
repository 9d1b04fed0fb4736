"""Writing TOML, for a new config and for the lock."""

import json
import re
from collections.abc import Iterator, Mapping

_LONGEST_LINE = 100


def dump(tables: Mapping[str, Mapping[str, object]]) -> str:
    """Return TOML for tables, given by their headings.

    The values must be of kinds that JSON spells as TOML does: strings, numbers, booleans and lists.
    """
    blocks = []
    for heading, table in tables.items():
        lines = [f"[{heading}]", *_assignments(table)]
        blocks.append("\n".join(lines) + "\n")
    return "\n".join(blocks)


def spell_key(name: str) -> str:
    """Return a key as TOML writes it: bare where it can be, else in quotes."""
    if re.fullmatch(r"[\w-]+", name, re.ASCII):
        return name
    return json.dumps(name, ensure_ascii=False)


def _assignments(table: Mapping[str, object], prefix: str = "") -> Iterator[str]:
    """Yield `name = value` for each key, with dotted names for those of inner tables."""
    for name, value in table.items():
        key = prefix + spell_key(name)
        if isinstance(value, dict):
            yield from _assignments(value, f"{key}.")
            continue
        spelled = json.dumps(value, ensure_ascii=False)
        if len(f"{key} = {spelled}") > _LONGEST_LINE:
            spelled = json.dumps(value, ensure_ascii=False, indent=4)
        yield f"{key} = {spelled}"
