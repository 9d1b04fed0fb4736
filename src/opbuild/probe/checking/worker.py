"""A forked process that runs functions for its parent. It restarts if a function kills it."""

import faulthandler
import multiprocessing
import os
import resource
import signal
import tempfile
import traceback
from typing import Any, Callable, Optional

_LONGEST_OUTPUT = 100_000
_LARGEST_FILE = 2**28
_SECONDS_TO_START = 300
_SECONDS_TO_REPORT = 120


class Died(Exception):
    """Raised when a function kills the worker process or times out."""

    def __init__(self, returncode: Optional[int], output: str) -> None:
        super().__init__(returncode, output)
        self.returncode = returncode
        """Negative if a signal killed the process. None after a timeout."""
        self.output = output
        """What the process printed while it ran the function."""


class Worker:
    """A child process that is forked at the first `ask`. The parent must never have run an op."""

    def __init__(self, prepare: Callable[[], Any]) -> None:
        """`prepare` runs first in each new process. It does not count towards the timeout."""
        self._prepare = prepare
        self._pid = 0

    def ask(self, seconds: float, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run `function` in the worker and return its result. The function is pickled by name."""
        if not self._pid:
            self._start()
        printed_before = self._printed()
        self._pipe.send((function, arguments))
        return self._answer(seconds, printed_before)

    def stop(self) -> int:
        """End the process, and return its exit status."""
        if not self._pid:
            return 0
        os.kill(self._pid, signal.SIGKILL)
        _, status = os.waitpid(self._pid, 0)
        self._pid = 0
        self._pipe.close()
        self._output.close()
        if os.WIFSIGNALED(status):
            return -os.WTERMSIG(status)
        return os.WEXITSTATUS(status)

    def _start(self) -> None:
        self._pipe, child_end = multiprocessing.Pipe()
        self._output = tempfile.TemporaryFile(dir=os.curdir)  # noqa: SIM115
        self._pid = os.fork()
        if self._pid == 0:
            try:
                self._pipe.close()
                self._serve(child_end)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        child_end.close()
        self._answer(_SECONDS_TO_START, 0)

    def _serve(self, pipe: Any) -> None:
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
        if hard == resource.RLIM_INFINITY:  # A kernel that hangs may print without end.
            resource.setrlimit(resource.RLIMIT_FSIZE, (_LARGEST_FILE, hard))
        for descriptor in (1, 2):
            os.dup2(self._output.fileno(), descriptor)
        self._prepare()
        pipe.send(None)
        while True:
            function, arguments = pipe.recv()
            pipe.send(function(*arguments))

    def _answer(self, seconds: float, printed_before: int) -> Any:
        is_in_time = self._pipe.poll(seconds)
        if not is_in_time and "ERROR: AddressSanitizer" in self._output_since(printed_before):
            is_in_time = self._pipe.poll(_SECONDS_TO_REPORT)
        if is_in_time:
            try:
                return self._pipe.recv()
            except (EOFError, OSError):  # The pipe closes when the process has ended.
                pass
        output = self._output_since(printed_before)
        returncode = self.stop()
        raise Died(returncode if is_in_time else None, output)

    def _output_since(self, offset: int) -> str:
        start = max(offset, self._printed() - _LONGEST_OUTPUT)
        return os.pread(self._output.fileno(), _LONGEST_OUTPUT, start).decode(errors="replace")

    def _printed(self) -> int:
        return os.fstat(self._output.fileno()).st_size
