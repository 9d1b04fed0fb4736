"""The op under test, with methods that call it in a worker process."""

import re
from typing import List, Optional, Sequence, Tuple

from . import execution
from .calls import Call, PartialShape
from .execution import CallRequest, CallResult, OpLocation
from .signature import Signature
from .worker import Died, Worker

FILL = 0x45
OTHER_FILL = 0xC6
"""Bytes that fill new memory. As floats they are large and of opposite sign, so max() shows one."""

_MOST_MEMORY_TO_KEEP = 2**28
_NO_ROOM_FOR_A_THREAD = re.compile(
    r"pthread_create\(\) failed|Thread creation failed|Resource temporarily unavailable"
)
_LAST_WORDS = re.compile(
    r"^.*(Check failed|Non-OK-status|what\(\)|terminate called|free\(\)|malloc\(\)|corrupt"
    r"|realloc\(\)|SUMMARY:).*$",
    re.MULTILINE,
)
# The level, time and thread ID at the start of each line of TensorFlow's log.
_LOG_PREFIX = re.compile(r"^([-\d]+ [:.\d]+: [A-Z]|[A-Z]\d{4} [:.\d]+ +\d+) ", re.MULTILINE)


class Crash(Exception):
    """Raised when a call kills the worker process or times out."""

    def __init__(self, request: CallRequest, died: Died, history: Sequence[Call]) -> None:
        super().__init__(request, died)
        self.request = request
        self.history = history
        """The eager calls that the worker completed before the crash."""
        self.returncode = died.returncode
        self.output = _LOG_PREFIX.sub("", died.output)

    @property
    def is_timeout(self) -> bool:
        return self.returncode is None

    @property
    def last_words(self) -> str:
        """The last line of output that says why the process died, or ""."""
        lines = [match.group() for match in _LAST_WORDS.finditer(self.output)]
        return lines[-1] if lines else ""

    @property
    def cause(self) -> str:
        """A key for grouping crashes: crashes from the same bug have the same key."""
        if "SUMMARY:" in self.last_words:  # A sanitizer's summary names the source line.
            return self.last_words
        return f"{self.returncode} {re.sub(r'[^A-Za-z]', '', self.last_words)}"


class Subject:
    def __init__(self, target: OpLocation, signature: Signature, seconds: float) -> None:
        """`seconds` is how long a call may take."""
        self.target = target
        self.signature = signature
        self.seconds = seconds
        self.history: List[Call] = []
        """The eager calls that the current worker has completed."""
        self._worker = Worker(lambda: execution.prepare(target))
        self._has_gradients = False
        self._latest: Optional[Tuple[Call, CallResult]] = None
        self._first_memory = 0

    def eager(self, call: Call, fill: int = FILL, seconds: Optional[float] = None) -> CallResult:
        return self.send(CallRequest("eager", call, fill), seconds)

    def result_of(self, call: Call) -> CallResult:
        """Return a call's eager result. Reuse the last result if it is from the same call."""
        if self._latest and self._latest[0] is call:
            return self._latest[1]
        return self.eager(call)

    def in_graph(self, call: Call, threads: int = 1) -> CallResult:
        return self.send(CallRequest("graph", call, FILL, threads))

    def static_shapes(
        self, call: Call, shapes: Optional[Sequence[PartialShape]] = None
    ) -> CallResult:
        """Run only the shape function: on constants, or on placeholders if `shapes` is given."""
        return self.send(CallRequest("shapes", call, shapes=shapes))

    def construct_kernel(self, call: Call) -> CallResult:
        return self.send(CallRequest("construction", call))

    def gradient(self, call: Call, input: int, output: int) -> CallResult:
        return self.send(CallRequest("gradient", call, FILL, input=input, output=output))

    def send(self, request: CallRequest, seconds: Optional[float] = None) -> CallResult:
        try:
            if request.mode == "gradient" and not self._has_gradients:
                self._worker.ask(execution.IMPORT_SECONDS, execution.import_gradients, self.target)
                self._has_gradients = True
            ask = self._worker.ask
            result: CallResult = ask(
                seconds or self.seconds, execution.execute, self.target, request
            )
        except Died as died:
            history = self.history
            self.restart()
            if _NO_ROOM_FOR_A_THREAD.search(died.output):
                return CallResult(error="it starts more threads than a call has memory for")
            raise Crash(request, died, history) from None
        self._first_memory = self._first_memory or result.memory
        if result.memory - self._first_memory > _MOST_MEMORY_TO_KEEP:
            self.restart()  # Cached kernels keep their memory, and would reach the memory limit.
            return result
        if request.mode == "eager":
            self.history.append(request.call)
            if request.fill == FILL:
                self._latest = request.call, result
        return result

    def restart(self) -> None:
        """Stop the worker, so that the next call runs in a new process."""
        self._worker.stop()
        self._has_gradients = False
        self._latest = None
        self._first_memory = 0
        self.history = []
