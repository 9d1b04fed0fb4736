"""Child processes: started from argument lists, watched, and never left behind."""

import os
import selectors
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from opbuild.engine import reaper
from opbuild.model.credentials import redact, redact_words
from opbuild.model.errors import Failure, Interrupted
from opbuild.model.findings import Code

_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Command:
    argv: Sequence[str | Path]
    cwd: Path | None = None
    env: Mapping[str, str | None] = field(default_factory=dict)
    """Changes to opbuild's own environment; None removes a variable."""
    timeout: float | None = None
    jobs: Literal["none", "one", "all"] = "one"
    """How much of the budget it takes: all for a tool that runs compilers in parallel itself."""
    stdin: int = subprocess.DEVNULL

    @property
    def words(self) -> list[str]:
        return [os.fspath(word) for word in self.argv]

    @property
    def environment(self) -> dict[str, str]:
        merged = {**os.environ, **self.env}
        return {name: value for name, value in merged.items() if value is not None}

    def __str__(self) -> str:
        """The command, ready to paste into a shell but for its credentials."""
        variables = [f"{k}={shlex.quote(v)} " for k, v in self.env.items() if v is not None]
        place = f"cd {shlex.quote(str(self.cwd))} && " if self.cwd else ""
        return place + redact("".join(variables)) + shlex.join(redact_words(self.words))


@dataclass(frozen=True)
class Completed:
    returncode: int
    """Negative after a signal."""
    output: str
    """Standard output and standard error, interleaved, and without credentials."""
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.returncode == 0


Run = Callable[[Command], Completed]


class Runner:
    """Runs at most `jobs` commands at a time, each in a process group of its own."""

    def __init__(self, jobs: int = 1, lock: int | None = None) -> None:
        """With the descriptor of a `lock`, children are ended even if this process is killed."""
        self.jobs = jobs
        self._lock = lock
        self._reaper: subprocess.Popen[bytes] | None = None
        self._busy = 0
        self._changed = threading.Condition()
        self._stopped_by: int | None = None

    def run(
        self,
        command: Command,
        on_line: Callable[[str], None] | None = None,
        on_start: Callable[[int], None] | None = None,
    ) -> Completed:
        with self._slots(command), self._child(command) as child:
            if on_start:
                on_start(child.pid)
            deadline = time.monotonic() + (command.timeout or float("inf"))
            lines, timed_out = [], False
            for line in _read_lines(child):
                self._check_stopped()
                if line is not None:
                    lines.append(line)
                    if on_line:
                        on_line(line)
                if timed_out := time.monotonic() > deadline:
                    break
        return Completed(child.returncode, "\n".join(lines), timed_out)

    def limit(self, jobs: int) -> None:
        self.jobs = min(self.jobs, jobs)

    def stop(self, signal_number: int) -> None:
        """Make every thread that is running a command end it and raise `Interrupted`."""
        self._stopped_by = signal_number

    def close(self) -> None:
        if self._reaper:
            self._reaper.communicate()

    @contextmanager
    def _slots(self, command: Command) -> Iterator[None]:
        def wanted() -> int:
            return {"none": 0, "one": 1, "all": self.jobs}[command.jobs]

        with self._changed:
            self._changed.wait_for(lambda: not wanted() or self._busy + wanted() <= self.jobs)
            taken = wanted()
            self._busy += taken
        try:
            self._check_stopped()
            yield
        finally:
            with self._changed:
                self._busy -= taken
                self._changed.notify_all()

    @contextmanager
    def _child(self, command: Command) -> Iterator["subprocess.Popen[bytes]"]:
        self._start_reaper()
        try:
            child = subprocess.Popen(
                command.words,
                cwd=command.cwd,
                env=command.environment,
                stdin=command.stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise cannot_start(command, error) from error
        with child:
            try:
                self._tell_reaper(child.pid)
                yield child
            finally:
                if child.poll() is None:
                    reaper.end_groups([child.pid])
                self._tell_reaper(child.pid)

    def _start_reaper(self) -> None:
        with self._changed:
            if self._lock is not None and not self._reaper:
                self._reaper = subprocess.Popen(
                    [sys.executable, "-I", "-S", reaper.__file__],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=[self._lock],
                    start_new_session=True,
                )

    def _tell_reaper(self, pid: int) -> None:
        if self._reaper and self._reaper.stdin:
            with suppress(BrokenPipeError):
                self._reaper.stdin.write(b"%d\n" % pid)

    def _check_stopped(self) -> None:
        if self._stopped_by:
            raise Interrupted(self._stopped_by)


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
                yield from map(_decode, lines)
            elif exited:
                break
            yield None
    if pending:
        yield _decode(pending)
    while not _exits_within(child, _POLL_SECONDS):
        yield None


def _decode(line: bytes) -> str:
    return redact(line.decode(errors="replace"))


def _exits_within(child: "subprocess.Popen[bytes]", seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        child.wait(seconds)
    return child.returncode is not None
