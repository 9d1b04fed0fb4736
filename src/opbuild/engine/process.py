"""Child processes: started from argument lists, watched, and never left behind."""

import os
import selectors
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from opbuild.model.errors import Failure, Interrupted
from opbuild.model.findings import Code

# Each signal, and how long a child has to act on it before the next.
_ESCALATION = ((signal.SIGINT, 10.0), (signal.SIGTERM, 2.0), (signal.SIGKILL, 2.0))
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Command:
    argv: Sequence[str | Path]
    cwd: Path | None = None
    env: Mapping[str, str | None] = field(default_factory=dict)
    """Changes to opbuild's own environment; None removes a variable."""
    timeout: float | None = None

    @property
    def words(self) -> list[str]:
        return [os.fspath(word) for word in self.argv]

    @property
    def environment(self) -> dict[str, str]:
        merged = {**os.environ, **self.env}
        return {name: value for name, value in merged.items() if value is not None}

    def __str__(self) -> str:
        """The command, ready to paste into a shell."""
        variables = [f"{k}={shlex.quote(v)} " for k, v in self.env.items() if v is not None]
        place = f"cd {shlex.quote(str(self.cwd))} && " if self.cwd else ""
        return place + "".join(variables) + shlex.join(self.words)


@dataclass(frozen=True)
class Completed:
    returncode: int
    """Negative after a signal."""
    output: str
    """Standard output and standard error, interleaved."""
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.returncode == 0


Run = Callable[[Command], Completed]


class Runner:
    """Runs at most `jobs` commands at a time, each in a process group of its own."""

    def __init__(self, jobs: int = 1) -> None:
        self.jobs = jobs
        self._slots = threading.Semaphore(jobs)
        self._stopped_by: int | None = None

    def run(self, command: Command, on_line: Callable[[str], None] | None = None) -> Completed:
        with self._slots:
            self._check_stopped()
            deadline = time.monotonic() + (command.timeout or float("inf"))
            lines, timed_out = [], False
            with _child(command) as child:
                for line in _read_lines(child):
                    self._check_stopped()
                    if line is not None:
                        lines.append(line)
                        if on_line:
                            on_line(line)
                    if timed_out := time.monotonic() > deadline:
                        break
            return Completed(child.returncode, "\n".join(lines), timed_out)

    def stop(self, signal_number: int) -> None:
        """Make every thread that is running a command end it and raise `Interrupted`."""
        self._stopped_by = signal_number

    def _check_stopped(self) -> None:
        if self._stopped_by:
            raise Interrupted(self._stopped_by)


@contextmanager
def _child(command: Command) -> Iterator["subprocess.Popen[bytes]"]:
    try:
        child = subprocess.Popen(
            command.words,
            cwd=command.cwd,
            env=command.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        raise cannot_start(command, error) from error
    with child:
        try:
            yield child
        finally:
            _end(child)


def cannot_start(command: Command, error: OSError) -> Failure:
    return Failure.of(
        Code.TOOL_MISSING,
        f"Cannot run {command.words[0]}: {error.strerror}.",
        "Install it, or correct its name or path.",
    )


def _read_lines(child: "subprocess.Popen[bytes]") -> Iterator[str | None]:
    """The child's lines until it exits, with None whenever it is quiet for a moment.

    The end of the pipe is not waited for: a daemon that the child started may hold it open.
    """
    assert child.stdout
    pending = b""
    with selectors.DefaultSelector() as selector:
        selector.register(child.stdout, selectors.EVENT_READ)
        while True:
            exited = child.poll() is not None
            if selector.select(0 if exited else _POLL_SECONDS):
                if not (chunk := os.read(child.stdout.fileno(), 1 << 16)):
                    break
                *lines, pending = (pending + chunk).split(b"\n")
                yield from (line.decode(errors="replace") for line in lines)
            elif exited:
                break
            yield None
    if pending:
        yield pending.decode(errors="replace")
    while not _exits_within(child, _POLL_SECONDS):
        yield None


def _end(child: "subprocess.Popen[bytes]") -> None:
    """Interrupt, then terminate, then kill a child that still runs, with all that it started."""
    if child.poll() is not None:
        return
    for number, seconds in _ESCALATION:
        _signal_group(child.pid, number)
        if _exits_within(child, seconds):
            break
    _signal_group(child.pid, signal.SIGKILL)


def _signal_group(leader: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def _exits_within(child: "subprocess.Popen[bytes]", seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        child.wait(seconds)
    return child.returncode is not None
