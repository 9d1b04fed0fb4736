"""`Command` describes a child process to run, and `Completed` says how the process ended."""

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
    """A program and its arguments. They are never passed through a shell."""

    argv: Sequence[str | Path]
    cwd: Path | None = None
    env: Mapping[str, str | None] = field(default_factory=dict)
    """Changes to the environment that is inherited from opbuild. None removes a variable."""
    timeout: float | None = None
    jobs: int | Literal["all"] = 1
    """How many job slots the command takes. Use "all" for a tool that compiles in parallel."""
    stdin: int = subprocess.DEVNULL
    with_stderr: bool = True
    """If False, standard error is discarded, so that warnings do not mix with data output."""
    inherits: bool = True
    """If False, the child gets only the environment variables in `env`."""

    @property
    def words(self) -> list[str]:
        return [os.fspath(word) for word in self.argv]

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables that the command sets."""
        return {name: value for name, value in self.env.items() if value is not None}

    @property
    def environment(self) -> dict[str, str]:
        """The whole environment that the child gets."""
        if not self.inherits:
            return self.variables
        merged = {**os.environ, **self.env}
        return {name: value for name, value in merged.items() if value is not None}

    def with_arguments(self, arguments: Sequence[str | Path]) -> "Command":
        return replace(self, argv=[*self.argv, *arguments])

    def with_env(self, changes: Mapping[str, str | None]) -> "Command":
        return replace(self, env={**self.env, **changes})

    def __str__(self) -> str:
        """Format the command for pasting into a shell, but with credentials masked."""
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
    """Negative if a signal killed the process."""
    output: str
    """Standard output and standard error, mixed in the order in which they were written."""
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.returncode == 0 and not self.timed_out


Run = Callable[[Command], Completed]


def cannot_start(command: Command, error: OSError) -> Failure:
    return Failure.of(
        Code.TOOL_MISSING,
        f"Cannot run {command.words[0]}: {error.strerror}.",
        "Install the program, or correct its name or path.",
    )
