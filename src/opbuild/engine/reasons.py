"""Saying why a step is stale, from the difference between its record and its inputs now."""

import re
from collections.abc import Mapping, Sequence

from opbuild.engine.digests import ABSENT

_DIGEST = re.compile(r"[0-9a-f]{32}")
_LONGEST_SHOWN = 60
_MOST_SHOWN = 3


def file_changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    if old == new:
        return []
    changes = []
    for name in sorted({*old, *new}):
        before = old.get(name, ABSENT)
        after = new.get(name, ABSENT)
        if before == after:
            continue
        if before == ABSENT:
            changes.append(f"{name} is new")
        elif after == ABSENT:
            changes.append(f"{name} is gone")
        else:
            changes.append(f"{name} changed")
    return changes


def setting_changes(
    old: Mapping[str, str], new: Mapping[str, str], labels: Mapping[str, str]
) -> list[str]:
    changes = []
    for name in dict.fromkeys([*new, *old]):
        if old.get(name) == new.get(name):
            continue
        change = f"{labels.get(name, name)} changed"
        before = old.get(name, "unset") or '""'
        after = new.get(name, "unset") or '""'
        if _is_readable(before) and _is_readable(after):
            change += f" from {before} to {after}"
        changes.append(change)
    return changes


def command_change(old: Sequence[str], new: Sequence[str]) -> str:
    """Describe a changed command by the words that it has gained and lost."""
    before, after = set(old), set(new)
    gained = [word for word in new if word not in before and _is_readable(word)]
    lost = [word for word in old if word not in after and _is_readable(word)]
    if gained and lost:
        return f"the command has {summarise(gained)} in place of {summarise(lost)}"
    if gained:
        return f"the command has gained {summarise(gained)}"
    if lost:
        return f"the command has lost {summarise(lost)}"
    return "the command changed"


def summarise(items: Sequence[str]) -> str:
    """Join the first few items, and count the rest."""
    unique = list(dict.fromkeys(items))
    text = ", ".join(unique[:_MOST_SHOWN])
    if len(unique) > _MOST_SHOWN:
        text += f", and {len(unique) - _MOST_SHOWN} more"
    return text


def _is_readable(value: str) -> bool:
    return len(value) <= _LONGEST_SHOWN and not _DIGEST.search(value)
