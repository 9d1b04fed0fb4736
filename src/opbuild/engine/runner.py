"""Running child processes: limiting how many run at once, monitoring them, and stopping them."""

import math
import os
import selectors
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from opbuild.engine import reaper
from opbuild.engine.process import Command, Completed, cannot_start
from opbuild.model.errors import Interrupted

_POLL_SECONDS = 0.1
_LONGEST_LINE = 1 << 20
_KEPT_AT_EACH_END = 4 << 20
_FIRST_SAMPLE_SECONDS, _LONGEST_SAMPLE_SECONDS = 0.1, 1.0


def query(command: Command) -> Completed:
    """Run a quick command at once, without waiting for a free job slot as compilers do."""
    return Runner().run(command)


class Runner:
    """Runs at most `jobs` commands at a time."""

    def __init__(
        self, jobs: int = 1, locks: Sequence[int] = (), *, own_groups: bool = True
    ) -> None:
        """If `locks` (file descriptors) are given, children are stopped even if opbuild is killed.

        If `own_groups` is False, children stay in opbuild's process group, and are stopped with it.
        """
        self.jobs = jobs
        self._locks = locks
        self._own_groups = own_groups
        self._reaper: subprocess.Popen[bytes] | None = None
        self._busy = 0
        self._changed = threading.Condition()
        self._stopped_by: int | None = None

    def run(
        self,
        command: Command,
        on_output: Callable[[str], None] | None = None,
        on_start: Callable[[int], None] | None = None,
    ) -> Completed:
        """Run a command and wait for it. `on_output` receives whole lines as they arrive.

        One call may pass several lines. If `on_output` is given, only the start and the end of a
        long output are returned.
        """
        output = _TruncatedOutput(_KEPT_AT_EACH_END if on_output else math.inf)
        timed_out = False
        with self._slots(command), self._child(command) as child:
            if on_start:
                on_start(child.pid)
            deadline = time.monotonic() + (command.timeout or math.inf)
            for lines in _whole_lines(_read_chunks(child), command):
                self.check_stopped()
                output.add(lines)
                if lines and on_output:
                    on_output(lines)
                timed_out = time.monotonic() > deadline
                if timed_out:
                    break
        return Completed(child.returncode, output.text().removesuffix("\n"), timed_out)

    def sleep(self, seconds: float) -> None:
        """Pause a step that is polling. Raise `Interrupted` if the run has been stopped."""
        time.sleep(seconds)
        self.check_stopped()

    def limit(self, jobs: int) -> None:
        self.jobs = min(self.jobs, jobs)

    def stop(self, signal_number: int) -> None:
        """Make every thread that is running a command stop the command and raise `Interrupted`."""
        self._stopped_by = signal_number

    def close(self) -> None:
        if self._reaper:
            self._reaper.communicate()

    @contextmanager
    def _slots(self, command: Command) -> Iterator[None]:
        """Wait until the command has enough job slots, and hold them for a `with` block."""

        def wanted() -> int:
            return self.jobs if command.jobs == "all" else min(command.jobs, self.jobs)

        with self._changed:
            self._changed.wait_for(lambda: not wanted() or self._busy + wanted() <= self.jobs)
            taken = wanted()
            self._busy += taken
        try:
            self.check_stopped()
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
                stderr=subprocess.STDOUT if command.with_stderr else subprocess.DEVNULL,
                start_new_session=self._own_groups,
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
            if self._locks and not self._reaper:
                self._reaper = subprocess.Popen(
                    [sys.executable, "-I", "-S", reaper.__file__],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=self._locks,
                    start_new_session=True,
                )

    def _tell_reaper(self, pid: int) -> None:
        """Send a child's pid to the reaper: once when the child starts, and again when it ends."""
        if self._reaper and self._reaper.stdin:
            with suppress(BrokenPipeError):
                self._reaper.stdin.write(b"%d\n" % pid)

    def check_stopped(self) -> None:
        if self._stopped_by:
            raise Interrupted(self._stopped_by)


class MemoryWatch:
    """Measures the peak total memory of some processes and their children, in a sampling thread."""

    def __init__(self) -> None:
        self.peak: int | None = None
        self._roots: set[int] = set()
        self._done = threading.Event()
        self._lock = threading.Lock()

    def add(self, pid: int) -> None:
        with self._lock:
            if not self._roots:
                threading.Thread(target=self._watch, daemon=True).start()
            self._roots.add(pid)

    def stop(self) -> None:
        self._done.set()

    def _watch(self) -> None:
        pause = _FIRST_SAMPLE_SECONDS
        while not self._done.wait(pause):
            self.peak = max(self.peak or 0, self._sample()) or None
            pause = min(pause * 1.1, _LONGEST_SAMPLE_SECONDS)

    def _sample(self) -> int:
        import psutil  # Imported late, to keep a run with nothing to do fast.

        resident = {}
        for pid in list(self._roots):
            with suppress(psutil.Error):
                root = psutil.Process(pid)
                for process in (root, *root.children(recursive=True)):
                    with suppress(psutil.Error):
                        resident[process.pid] = process.memory_info().rss
        return sum(resident.values())


class _TruncatedOutput:
    """Collects text, but keeps only about `limit` characters at its start and at its end."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._start: list[str] = []
        self._end: deque[str] = deque()
        self._start_size = self._end_size = 0

    def add(self, text: str) -> None:
        if not text:
            return
        if self._start_size < self._limit:
            self._start.append(text)
            self._start_size += len(text)
            return
        self._end.append(text)
        self._end_size += len(text)
        while self._end_size - len(self._end[0]) >= self._limit:
            self._end_size -= len(self._end.popleft())

    def text(self) -> str:
        return "".join([*self._start, *self._end])


def _read_chunks(child: "subprocess.Popen[bytes]") -> Iterator[bytes]:
    """Yield a child's output until the child exits. Yield b"" regularly while there is no output.

    Do not wait for the pipe to close, because a daemon that the child started may keep it open.
    """
    assert child.stdout
    with selectors.DefaultSelector() as selector:
        selector.register(child.stdout, selectors.EVENT_READ)
        while child.poll() is None:
            if not selector.select(_POLL_SECONDS):
                yield b""
            elif chunk := os.read(child.stdout.fileno(), 1 << 16):
                yield chunk
            else:  # The child has closed its output, and is about to exit.
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_POLL_SECONDS)
                yield b""
        while selector.select(0) and (chunk := os.read(child.stdout.fileno(), 1 << 16)):
            yield chunk


def _whole_lines(chunks: Iterator[bytes], command: Command) -> Iterator[str]:
    """For each chunk, yield the lines that it completes. A carriage return also ends a line.

    A very long line is yielded in pieces. If the output is data (`with_stderr` is False), bytes
    that are not valid UTF-8 are preserved, because they may be part of a file name.
    """
    errors = "replace" if command.with_stderr else "surrogateescape"
    unfinished = bytearray()
    for chunk in chunks:
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        if len(unfinished) > _LONGEST_LINE and command.with_stderr:
            end = end or len(chunk)
        if end:
            lines = unfinished + chunk[:end]
            unfinished = bytearray(chunk[end:])
            yield lines.decode(errors=errors)
        else:
            unfinished += chunk
            yield ""
    yield unfinished.decode(errors=errors)
