"""Finding the files and variables that a user's Python read, from `probe/observer.py`'s log."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.api import Command, Discovered, World
from opbuild.tools.python import startup

STARTUP_VARIABLES = r"PYTHON(?!DONTWRITEBYTECODE|UNBUFFERED)\w+|LANG|LC_\w+|TZ"
"""A regular expression for the variables that Python reads before the observer starts."""


@dataclass(frozen=True)
class Reads:
    files: list[str]
    """Absolute paths, which may not exist. `World.files` explains the endings "/" and "/."."""
    variables: list[str]
    written: list[Path]
    unseen: str | None
    """Why the list of inputs may be incomplete, as a clause that can follow "since"."""

    @classmethod
    def from_log(cls, log: Path) -> "Reads | None":
        """Parse the observer's log. Return None if the observer never started."""
        facts = defaultdict(list)
        for fact in files.read_text(log).split("\0")[:-1]:
            kind, _, value = fact.partition(" ")
            facts[kind].append(value)
        if not facts["start"]:
            return None
        written = list(map(_clean, facts["write"]))
        read = {*map(_clean, facts["file"]), *(f"{_clean(name)}/" for name in facts["listing"])}
        read.update(f"{_clean(name)}/." for name in facts["link"])
        return cls(
            files=sorted(read.difference(written)),
            variables=sorted(set(facts["variable"])),
            written=list(map(Path, written)),
            unseen=next(iter(facts["unseen"]), None),
        )

    def discovered(self, subject: str) -> Discovered:
        """Return what was read as a step's inputs. `subject` is the program's name in messages."""
        incomplete = self.unseen and cannot_see(subject, self.unseen)
        return Discovered(self.files, variables=self.variables, incomplete=incomplete)


def cannot_see(subject: str, because: str) -> str:
    """Return the reason to show for a step that always runs because its inputs are unknown."""
    return f"runs every time: opbuild cannot see all that {subject} reads, since {because}"


def is_python(program: Path, target: Path) -> bool:
    """Return whether `program` is the target Python, or a script whose `#!` line runs it."""
    if program == target:
        return True
    with program.open("rb") as stream:
        first_line = stream.readline(1000).strip()
    # The target's folder comes first on PATH.
    return bool(
        re.fullmatch(rb"#! ?(/usr/bin/env python3?|%s)" % re.escape(bytes(target)), first_line)
    )


def observed(command: Command, log: Path | None, world: World) -> Command:
    """Make a command ignore stale bytecode. Its first Python lists its inputs in `log`, if set."""
    variables = {"OPBUILD_OBSERVE": str(log or ""), "PYTHONDONTWRITEBYTECODE": "1"}
    return startup.with_hook(command, variables, world)


def _clean(path: str) -> str:
    """Remove "." and ".." from a path, unless that changes its meaning because of a symlink."""
    cleaned = os.path.normpath(path)
    if ".." in path and os.path.realpath(cleaned) != os.path.realpath(path):
        return path
    return cleaned
