"""The ledger: a list of the files that opbuild has written in the user's folders."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.digests import digest_of

BEING_WRITTEN = "being written"
"""Used in place of a digest if a tool started to write the file and is not known to have ended."""


@dataclass(frozen=True)
class Entry:
    digest: str
    is_one_off: bool = False
    """Whether only the command line asked for the file."""
    earlier: tuple[str, ...] = field(default=(), compare=False)
    """The previous few digests, in case opbuild was killed before it wrote the new content."""
    is_last: bool = field(default=True, compare=False)
    """False if a later line of the ledger is damaged. That line may have replaced this entry."""

    def after(self, previous: "Entry | None") -> "Entry":
        """Return this entry, with the digests of the entry that it replaces in `earlier`."""
        if not previous:
            return self
        return replace(self, earlier=(previous.digest, *previous.earlier[:2]))


def read(path: Path) -> dict[str, Entry]:
    """Return the ledger's entries by file name. If a file has several lines, the last one wins."""
    entries: dict[str, Entry] = {}
    for text in filter(None, files.read_text(path).splitlines()):
        try:
            parsed = json.loads(text)
        except ValueError:
            parsed = None
        match parsed:  # Release 0.2.0 wrote no checksum.
            case [str(name), str(digest), bool(is_one_off), *check] if check in (
                [],
                [_checksum(name, digest)],
            ):
                entries[name] = Entry(digest, is_one_off).after(entries.get(name))
            case _:
                entries = {name: replace(entry, is_last=False) for name, entry in entries.items()}
    return entries


def line(name: str, entry: Entry) -> str:
    """Format an entry. It begins with a newline, in case the previous line was truncated."""
    return "\n" + json.dumps([name, entry.digest, entry.is_one_off, _checksum(name, entry.digest)])


def _checksum(name: str, digest: str) -> str:
    return digest_of([name, digest])[:8]
