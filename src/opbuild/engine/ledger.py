"""The list of the files that opbuild has made among the user's."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.digests import digest_of

BEING_WRITTEN = "being written"
"""In place of a digest: a tool was started to write the file, and was not seen to end."""


@dataclass(frozen=True)
class Entry:
    digest: str
    is_one_off: bool = False
    """Whether only the command line asked for the file."""
    earlier: tuple[str, ...] = field(default=(), compare=False)
    """The last few digests before it. A kill may come between the ledger and the file."""
    is_last: bool = field(default=True, compare=False)
    """False where a damaged line follows it, which may have been a later entry for the file."""

    def after(self, previous: "Entry | None") -> "Entry":
        if not previous:
            return self
        return replace(self, earlier=(previous.digest, *previous.earlier[:2]))


def read(path: Path) -> dict[str, Entry]:
    """Return the entries by file name. The ledger has a line for each, and a later line wins."""
    entries: dict[str, Entry] = {}
    for text in filter(None, files.read_text(path).splitlines()):
        try:
            parsed = json.loads(text)
        except ValueError:
            parsed = None
        match parsed:
            case [str(name), str(digest), bool(is_one_off), *check] if check in (
                [],
                [_checksum(name, digest)],
            ):
                entries[name] = Entry(digest, is_one_off).after(entries.get(name))
            case _:
                entries = {name: replace(entry, is_last=False) for name, entry in entries.items()}
    return entries


def line(name: str, entry: Entry) -> str:
    """Return an entry as text. It starts a new line, in case the one before was cut short."""
    return "\n" + json.dumps([name, entry.digest, entry.is_one_off, _checksum(name, entry.digest)])


def _checksum(name: str, digest: str) -> str:
    return digest_of([name, digest])[:8]
