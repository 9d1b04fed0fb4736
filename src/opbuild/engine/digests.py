"""Digests of values and files. Locks and build records hold them, so the method is fixed."""

import hashlib
import itertools
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

# What a snapshot holds for a path that has no content to digest.
ABSENT = "absent"
NOT_A_FILE = "not a file"
UNREADABLE = "unreadable"

_LENGTH = 32


def digest_of(value: object) -> str:
    """Return the digest of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:_LENGTH]


def is_digest(text: str) -> bool:
    return len(text) == _LENGTH and not text.strip("0123456789abcdef")


def hash_file(path: str | Path) -> str:
    """Return the digest of a file's content."""
    hasher = hashlib.sha256()
    with open(path, "rb", buffering=0) as stream:
        while chunk := stream.read(1 << 20):
            hasher.update(chunk)
    return hasher.hexdigest()[:_LENGTH]


@dataclass(frozen=True)
class Snapshot:
    """The digests of some files at one moment, by name."""

    digests: dict[str, str] = field(default_factory=dict)
    changed_ns: dict[str, int] = field(default_factory=dict, compare=False)
    """When each file last changed: its ctime."""

    @property
    def digest(self) -> str:
        """One digest for a folder's snapshot, whose names always come in the same order."""
        listing = "\0".join(itertools.chain(self.digests, self.digests.values()))
        return hashlib.sha256(os.fsencode(listing)).hexdigest()[:_LENGTH]

    def __or__(self, other: "Snapshot") -> "Snapshot":
        return Snapshot(self.digests | other.digests, self.changed_ns | other.changed_ns)

    def only(self, names: Iterable[str]) -> "Snapshot":
        part = Snapshot()
        for name in names:
            part.digests[name] = self.digests[name]
            part.changed_ns[name] = self.changed_ns.get(name, 0)
        return part

    def without(self, names: Iterable[str]) -> "Snapshot":
        rest = Snapshot(dict(self.digests), dict(self.changed_ns))
        for name in names:
            rest.digests.pop(name, None)
            rest.changed_ns.pop(name, None)
        return rest

    def changed_after(self, moment_ns: int) -> list[str]:
        return [name for name, changed in self.changed_ns.items() if changed > moment_ns]
