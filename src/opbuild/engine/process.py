"""A command for a child process, and how it ended."""

import os
import shlex
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from opbuild.model import Code, Failure, redact
from opbuild.model.credentials import redact_words


@dataclass(frozen=True)
class Command:
    """A program with its arguments. No shell ever sees them."""

    argv: Sequence[str | Path]
    cwd: Path | None = None
    env: Mapping[str, str | None] = field(default_factory=dict)
    """Changes to opbuild's own environment; None removes a variable."""
    timeout: float | None = None
    jobs: Literal["none", "one", "all"] = "one"
    """How much of the budget it takes: all for a tool that runs compilers in parallel itself."""
    stdin: int = subprocess.DEVNULL
    with_stderr: bool = True
    """If not, its output is standard output alone, as data that a warning must not get into."""

    inherits: bool = True
    """If not, it gets no variable but those in `env`."""

    @property
    def words(self) -> list[str]:
        return [os.fspath(word) for word in self.argv]

    @property
    def variables(self) -> dict[str, str]:
        """The variables that it sets."""
        return {name: value for name, value in self.env.items() if value is not None}

    @property
    def environment(self) -> dict[str, str]:
        """The whole environment that the child gets."""
        if not self.inherits:
            return self.variables
        merged = {**os.environ, **self.env}
        return {name: value for name, value in merged.items() if value is not None}

    def with_arguments(self, arguments: Sequence[str | Path]) -> "Command":
        """Return this command with more arguments at its end."""
        return replace(self, argv=[*self.argv, *arguments])

    def __str__(self) -> str:
        """The command, ready to paste into a shell but for its credentials."""
        text = ""
        if self.cwd:
            text += f"cd {shlex.quote(str(self.cwd))} && "
        if not self.inherits:
            text += "env -i "
        for name, value in self.variables.items():
            text += f"{name}={shlex.quote(value)} "
        return redact(text) + shlex.join(redact_words(self.words))


@dataclass(frozen=True)
class Completed:
    """How a command ended."""

    returncode: int
    """Negative after a signal."""
    output: str
    """Standard output and standard error, interleaved, as they came."""
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.returncode == 0 and not self.timed_out


Run = Callable[[Command], Completed]


def cannot_start(command: Command, error: OSError) -> Failure:
    return Failure.of(
        Code.TOOL_MISSING,
        f"Cannot run {command.words[0]}: {error.strerror}.",
        "Install it, or correct its name or path.",
    )
