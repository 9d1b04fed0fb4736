"""Writing TOML, for a new config and for the lock."""

import json
import re
from collections.abc import Mapping

_LONGEST_LINE = 100


def dump(tables: Mapping[str, Mapping[str, object]]) -> str:
    """Return TOML for tables, given by their headings.

    The values must be of kinds that JSON spells as TOML does: strings, numbers, booleans and lists.
    """
    blocks = []
    for heading, table in tables.items():
        lines = [f"[{heading}]"]
        for name, value in table.items():
            lines.append(_assignment(name, value))
        blocks.append("\n".join(lines) + "\n")
    return "\n".join(blocks)


def spell_key(name: str) -> str:
    """Return a key as TOML writes it: bare where it can be, else in quotes."""
    if re.fullmatch(r"[\w-]+", name, re.ASCII):
        return name
    return json.dumps(name, ensure_ascii=False)


def _assignment(name: str, value: object) -> str:
    """Return `name = value`, with a list that is too long for a line spread over several."""
    spelled = json.dumps(value, ensure_ascii=False)
    if len(f"{name} = {spelled}") > _LONGEST_LINE:
        spelled = json.dumps(value, ensure_ascii=False, indent=4)
    return f"{spell_key(name)} = {spelled}"
