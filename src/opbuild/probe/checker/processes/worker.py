"""A forked process that runs functions for its parent. It restarts if a function kills it."""

import faulthandler
import glob
import multiprocessing
import os
import resource
import signal
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from typing import Any, Callable, List, Optional, Tuple

_LONGEST_OUTPUT = 100_000
_LARGEST_FILE = 2**28
_SECONDS_TO_START = 300
_SECONDS_TO_REPORT = 120
_POLL_SECONDS = 0.05
_SECONDS_BETWEEN_REPEATS = 0.02  # Waking the parent for every short call would be slow.

Patience = Callable[[str], Tuple[float, float]]
"""Given an activity, it returns how many seconds the worker may take, and how many it may sleep."""

_parent: Any = None
_announced = "", 0.0


class Died(Exception):
    """Raised when a function kills the worker process or times out."""

    def __init__(self, activity: str, returncode: Optional[int], output: str, slept: bool) -> None:
        super().__init__(activity, returncode, output, slept)
        self.activity = activity
        """What the function last announced. It is "start" if the process could not be prepared."""
        self.returncode = returncode
        """Negative if a signal killed the process. None after a timeout."""
        self.output = output
        """What the process printed while it ran the function."""
        self.slept = slept
        """Whether the process was stopped because it slept for longer than it may."""


def announce(activity: str) -> None:
    """In a worker, tell the parent what happens next. The time limit starts again."""
    global _announced
    last_activity, last_time = _announced
    if activity != last_activity or time.monotonic() > last_time + _SECONDS_BETWEEN_REPEATS:
        _parent.send(("activity", activity))
        _announced = activity, time.monotonic()


class Worker:
    """A child process that is forked at the first `ask`. The parent must never have run an op."""

    def __init__(self, prepare: Callable[[], Any]) -> None:
        """`prepare` runs first in each new process. It does not count towards the time limit."""
        self._prepare = prepare
        self._pid = 0

    def ask(self, patience: Patience, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run `function` in the worker and return its result. The function is pickled by name."""
        if not self._pid:
            self._start()
        printed_before = self._printed()
        with suppress(BrokenPipeError):  # A thread of the op has crashed since the last answer.
            self._pipe.send((function, arguments))
        return self._answer("", patience, printed_before)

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
        self._answer("start", within(_SECONDS_TO_START), 0)

    def _serve(self, pipe: Any) -> None:
        global _parent, _announced
        _parent = pipe
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
        if hard == resource.RLIM_INFINITY:  # A kernel that hangs may print without end.
            resource.setrlimit(resource.RLIMIT_FSIZE, (_LARGEST_FILE, hard))
        for descriptor in (1, 2):
            os.dup2(self._output.fileno(), descriptor)
        self._prepare()
        pipe.send(("result", None))
        while True:
            function, arguments = pipe.recv()
            _announced = "", 0.0
            pipe.send(("result", function(*arguments)))

    def _answer(self, activity: str, patience: Patience, printed_before: int) -> Any:
        while True:
            overrun = self._wait(*patience(activity))
            if overrun and "ERROR: AddressSanitizer" in self._output_since(printed_before):
                overrun = self._wait(_SECONDS_TO_REPORT, _SECONDS_TO_REPORT)
            if overrun:
                break
            try:
                kind, value = self._pipe.recv()
            except (EOFError, OSError):  # The pipe closes when the process has ended.
                break
            if kind == "result":
                return value
            activity = value
        output = self._output_since(printed_before)
        returncode = self.stop()
        raise Died(activity, None if overrun else returncode, output, overrun == "slept")

    def _wait(self, seconds: float, seconds_asleep: float) -> str:
        """Wait for a message. Return "", or "slept" or "timed out" if a limit came first.

        The time in which the worker waits for a core does not count, so the limits mean the same
        on a busy machine.
        """
        if self._pipe.poll(_POLL_SECONDS):
            return ""
        spent = asleep = 0.0
        clock, cpu = time.monotonic(), self._state()[0]
        while not self._pipe.poll(_POLL_SECONDS):
            now, (cpu_now, is_runnable) = time.monotonic(), self._state()
            spent += min(now - clock, cpu_now - cpu) if is_runnable else now - clock
            asleep = 0 if is_runnable or cpu_now > cpu else asleep + now - clock
            clock, cpu = now, cpu_now
            if spent > seconds:
                return "timed out"
            if asleep > seconds_asleep:
                return "slept"
        return ""

    def _state(self) -> Tuple[float, bool]:
        """Return the worker's CPU time, and whether any of its threads wants to run."""
        times = _stat_fields(f"/proc/{self._pid}/stat")[11:13]
        states = [_stat_fields(path)[:1] for path in glob.glob(f"/proc/{self._pid}/task/*/stat")]
        return sum(map(int, times)) / os.sysconf("SC_CLK_TCK"), ["R"] in states

    def _output_since(self, offset: int) -> str:
        start = max(offset, self._printed() - _LONGEST_OUTPUT)
        return os.pread(self._output.fileno(), _LONGEST_OUTPUT, start).decode(errors="replace")

    def _printed(self) -> int:
        return os.fstat(self._output.fileno()).st_size


def within(seconds: float) -> Patience:
    return lambda _: (seconds, seconds)


def forked_pool(processes: int) -> ProcessPoolExecutor:
    """Return a pool whose processes are forked, and so inherit what this process has loaded."""
    # Python 3.6 has no `mp_context`. The user's gradient file may have set a start method already.
    multiprocessing.set_start_method("fork", force=True)
    return ProcessPoolExecutor(processes)


def _stat_fields(path: str) -> List[str]:
    """Return the fields of a process's or a thread's `stat` file that follow its name."""
    try:
        with open(path, errors="replace") as stat:
            return stat.read().rpartition(")")[2].split()
    except OSError:  # The thread has ended.
        return []
