"""A standby: a process that is started before it is needed, and later gets its task on stdin."""

import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace

from opbuild.engine.process import Command, Completed
from opbuild.engine.runner import Runner


class Standby:
    def __init__(self, runner: Runner, command: Command) -> None:
        self.command = command
        self.on_end: Callable[[Completed], None] = lambda _: None
        reader, writer = os.pipe()
        self._requests = os.fdopen(writer, "w")
        self._started = threading.Event()
        self._future: Future[Completed] = Future()
        self.pid: int | None = None
        waiting = replace(command, stdin=reader, jobs=0, timeout=None)
        threading.Thread(target=self._supervise, args=(runner, waiting), daemon=True).start()
        self._started.wait()
        os.close(reader)

    def send(self, request: str) -> None:
        with suppress(BrokenPipeError), self._requests:  # `result` reports an early exit.
            self._requests.write(request + "\n")

    def result(self, timeout: float) -> Completed:
        """Wait for the process to exit. Kill it if it still runs after `timeout` seconds."""
        try:
            timed_out = not wait([self._future], timeout).done
        finally:
            self.cancel()
        completed = replace(self._future.result(), timed_out=timed_out)
        self.on_end(completed)
        return completed

    def cancel(self) -> None:
        if self.pid and not self._future.done():
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self._requests.close()
        wait([self._future])

    def _supervise(self, runner: Runner, command: Command) -> None:
        def started(pid: int) -> None:
            self.pid = pid
            self._started.set()

        try:
            self._future.set_result(runner.run(command, on_start=started))
        except BaseException as error:
            self._future.set_exception(error)
        self._started.set()


class Standbys:
    """Keeps at most one standby process, because each may use as much memory as a compiler."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._held: Standby | None = None
        self._lock = threading.Lock()

    def start_early(self, command: Command) -> None:
        with self._lock:
            if not self._held and self._runner.jobs > 1:
                self._held = Standby(self._runner, command)

    def take(self, command: Command) -> Standby:
        """Return the waiting process for this command. If there is none, start a new process."""
        with self._lock:
            if self._held and self._held.command == command:
                held, self._held = self._held, None
                return held
        return Standby(self._runner, command)

    def close(self) -> None:
        if self._held:
            self._held.cancel()
            self._held = None
