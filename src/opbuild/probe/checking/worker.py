"""A forked process that runs functions on request, and is replaced when one of them kills it."""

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
    """Raised when a request ends the worker, or outlasts its time."""

    def __init__(self, returncode: Optional[int], output: str) -> None:
        super().__init__(returncode, output)
        self.returncode = returncode
        """Negative after a signal; None where it ran out of time."""
        self.output = output
        """What it printed during the request."""


class Worker:
    """The process is forked at the first request. Its parent must never have run an op."""

    def __init__(self, prepare: Callable[[], Any]) -> None:
        """`prepare` runs first in each new process, and is not timed with the request."""
        self._prepare = prepare
        self._pid = 0

    def ask(self, seconds: float, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return what `function` returns in the worker. It is sent by name."""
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
        self._pipe, theirs = multiprocessing.Pipe()
        self._output = tempfile.TemporaryFile(dir=os.curdir)  # noqa: SIM115
        self._pid = os.fork()
        if self._pid == 0:
            try:
                self._pipe.close()
                self._serve(theirs)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        theirs.close()
        self._answer(_SECONDS_TO_START, 0)

    def _serve(self, pipe: Any) -> None:
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
        if hard == resource.RLIM_INFINITY:  # A kernel that hangs may print all the while.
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
