"""Writing TOML, for a new config and for the lock."""

import json
import re
from collections.abc import Mapping


def dump(tables: Mapping[str, Mapping[str, object]]) -> str:
    """Tables by their headings. The values must be of kinds that JSON spells as TOML does."""

    def line(name: str, value: object) -> str:
        short, long = (json.dumps(value, ensure_ascii=False, indent=each) for each in (None, 4))
        return f"{spell_key(name)} = {short if len(name + short) <= 97 else long}"

    return "\n".join(
        "\n".join([f"[{heading}]", *(line(*item) for item in table.items()), ""])
        for heading, table in tables.items()
    )


def spell_key(name: str) -> str:
    is_bare = re.fullmatch(r"[\w-]+", name, re.ASCII)
    return name if is_bare else json.dumps(name, ensure_ascii=False)
