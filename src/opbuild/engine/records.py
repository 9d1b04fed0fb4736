"""The record of a step's last run, and its format on disk."""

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
    """The inputs and the outcome of a step's run. Files are mapped from name to digest."""

    # The key. Records in the store omit it, because they are stored under the key's digest.
    settings: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    commands: str = ""
    """The digest of the commands, which may contain credentials. `words` has a masked copy."""
    words: tuple[str, ...] = ()

    # The discovered inputs: what the tool reported reading.
    discovered: dict[str, str] = field(default_factory=dict)
    folders: tuple[tuple[Folder, str], ...] = ()
    variables: dict[str, str] = field(default_factory=dict)
    incomplete: str | None = None

    # The outcome.
    outputs: dict[str, str] = field(default_factory=dict)
    executables: tuple[str, ...] = ()
    result: Any = None
    findings: tuple[Finding, ...] = ()
    seconds: float | None = None
    is_finished: bool = True
    shortcut: str | None = None
    untrusted_reason: str | None = None
    """Why the step is stale even if all recorded inputs are unchanged."""
    format: Literal[2] = 2
    """A record with a different format number is ignored, so the step runs again."""

    @property
    def discoveries_digest(self) -> str:
        """The digest of the discovered inputs. It distinguishes records that have the same key."""
        folders = [[folder.path, digest] for folder, digest in self.folders]
        return digest_of([self.discovered, folders, self.variables])


def encode(record: Record) -> bytes:
    data = dict(vars(record))
    data["folders"] = [(vars(folder), digest) for folder, digest in record.folders]
    data["findings"] = [redact_json(vars(finding)) for finding in record.findings]
    return files.checked(data)


def read(path: Path) -> Record | None:
    """Read a record. Return None if the file is missing, damaged or in another format."""
    try:
        return from_json(Record, files.read_checked(path))
    except ValueError:
        return None


def masked_words(commands: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Return the distinct arguments of these commands, with credentials masked."""
    words: dict[str, None] = {}
    for command in commands:
        words.update(dict.fromkeys(redact_words(command)))
    return tuple(words)


def file_name(step: str) -> str:
    """Return a unique base name for a step's record and log. For example, `op:A` gives `op-A`."""
    kind, colon, subject = step.partition(":")
    name = kind.replace("-", "_")  # Otherwise `bazel-cc` and `bazel:cc` would collide.
    if colon:
        name += f"-{subject}"
    if re.fullmatch(r"[\w.-]{1,100}", name):
        return name
    readable = re.sub(r"[^\w.-]", "-", name)[:60]
    return f"{readable}-{digest_of(step)[:12]}"
