"""What a step last did, as it is kept on disk."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from opbuild.engine import files
from opbuild.engine.digests import digest_of
from opbuild.engine.folders import Folder
from opbuild.engine.typed_json import from_json
from opbuild.model import Finding
from opbuild.model.credentials import redact_json, redact_words


@dataclass(frozen=True)
class Record:
    """Files are listed by name, each with its digest."""

    # The key. The store leaves it out, since it files the record under the key's digest.
    settings: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    commands: str = ""
    """The digest of the commands. They may hold credentials, so only `words` shows them."""
    words: tuple[str, ...] = ()

    # What the tool said it read.
    discovered: dict[str, str] = field(default_factory=dict)
    folders: tuple[tuple[Folder, str], ...] = ()
    variables: dict[str, str] = field(default_factory=dict)
    incomplete: str | None = None

    # What came of it.
    outputs: dict[str, str] = field(default_factory=dict)
    executables: tuple[str, ...] = ()
    result: Any = None
    findings: tuple[Finding, ...] = ()
    seconds: float | None = None
    is_finished: bool = True
    shortcut: str | None = None
    untrusted_reason: str | None = None
    """Why the record cannot be trusted even where everything in it matches."""
    format: Literal[2] = 2
    """A record of another format is ignored, so its step runs again."""

    @property
    def discoveries_digest(self) -> str:
        """A digest that tells apart the records which have the same key."""
        folders = [[folder.path, digest] for folder, digest in self.folders]
        return digest_of([self.discovered, folders, self.variables])


def encode(record: Record) -> bytes:
    data = dict(vars(record))
    data["folders"] = [(vars(folder), digest) for folder, digest in record.folders]
    data["findings"] = [redact_json(vars(finding)) for finding in record.findings]
    return files.checked(data)


def read(path: Path) -> Record | None:
    """Return the record in a file; None where it is missing, damaged, or of another format."""
    try:
        return from_json(Record, files.read_checked(path))
    except ValueError:
        return None


def shown_words(commands: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Return each word of these commands once, without credentials."""
    words: dict[str, None] = {}
    for command in commands:
        words.update(dict.fromkeys(redact_words(command)))
    return tuple(words)


def file_name(step: str) -> str:
    """Return a name for a step's files that no other step has: `op:A` gives `op-A`."""
    kind, colon, subject = step.partition(":")
    name = kind.replace("-", "_")  # Else `bazel-cc` and `bazel:cc` would meet.
    if colon:
        name += f"-{subject}"
    if re.fullmatch(r"[\w.-]{1,100}", name):
        return name
    readable = re.sub(r"[^\w.-]", "-", name)[:60]
    return f"{readable}-{digest_of(step)[:12]}"
