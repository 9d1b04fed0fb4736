"""A step's inputs as named fields. The same record gives the hash and the reason."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from opbuild.engine.digests import ABSENT, Snapshot, digest_of
from opbuild.model.credentials import redact

_DIGEST = re.compile(r"[0-9a-f]{32}")
_LONGEST_SHOWN = 40
_MOST_SHOWN = 3


@dataclass(frozen=True)
class Key:
    settings: dict[str, str] = field(default_factory=dict)
    """Names are shown to people: "the compiler", "cxx11_abi". Leave out what is unset."""
    files: Snapshot = field(default_factory=Snapshot)

    def __post_init__(self) -> None:
        # Keys are kept on disk. A changed credential must still be a change.
        for name, value in self.settings.items():
            if redact(value) != value:
                self.settings[name] = digest_of(value)

    def __or__(self, other: "Key") -> "Key":
        return Key(self.settings | other.settings, self.files | other.files)

    @property
    def digest(self) -> str:
        return digest_of([self.settings, self.files.digests])


def setting_changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    changes = []
    for name in dict.fromkeys([*new, *old]):
        if old.get(name) != new.get(name):
            before, after = (side.get(name, "unset") or '""' for side in (old, new))
            readable = all(map(_is_readable, (before, after)))
            changes.append(f"{name} changed" + (f" from {before} to {after}" if readable else ""))
    return changes


def file_changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    if old == new:
        return []
    changes = []
    for name in sorted({*old, *new}):
        before, after = old.get(name, ABSENT), new.get(name, ABSENT)
        if before != after:
            verb = "is new" if before == ABSENT else "is gone" if after == ABSENT else "changed"
            changes.append(f"{name} {verb}")
    return changes


def summarise(changes: list[str]) -> str:
    unique = list(dict.fromkeys(changes))
    more = len(unique) - _MOST_SHOWN
    return ", ".join(unique[:_MOST_SHOWN]) + (f", and {more} more" if more > 0 else "")


def _is_readable(value: str) -> bool:
    return len(value) <= _LONGEST_SHOWN and not _DIGEST.search(value)
