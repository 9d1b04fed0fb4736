"""The digests of many files, taken together."""

import itertools
import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from opbuild.engine.digests import digest_of_bytes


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
        return digest_of_bytes(os.fsencode(listing))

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
