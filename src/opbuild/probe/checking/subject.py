"""The op that is being checked: calls of it, each made in its worker."""

import re
from typing import List, Optional, Sequence, Tuple

from . import execution
from .calls import Call, PartialShape
from .execution import CallRequest, CallResult, OpLocation
from .signature import Signature
from .worker import Died, Worker

FILL = 0x45
OTHER_FILL = 0xC6
"""As a float, one is large and the other large and negative, so that neither hides in a maximum."""

_MOST_MEMORY_TO_KEEP = 2**28
_NO_ROOM_FOR_A_THREAD = re.compile(
    r"pthread_create\(\) failed|Thread creation failed|Resource temporarily unavailable"
)
_LAST_WORDS = re.compile(
    r"^.*(Check failed|Non-OK-status|what\(\)|terminate called|free\(\)|malloc\(\)|corrupt"
    r"|realloc\(\)|SUMMARY:).*$",
    re.MULTILINE,
)
# The level, the time and the thread, with which TensorFlow begins a line of its log.
_LOG_PREFIX = re.compile(r"^([-\d]+ [:.\d]+: [A-Z]|[A-Z]\d{4} [:.\d]+ +\d+) ", re.MULTILINE)


class Crash(Exception):
    """Raised when a call ends the worker, or does not return."""

    def __init__(self, request: CallRequest, died: Died, history: Sequence[Call]) -> None:
        super().__init__(request, died)
        self.request = request
        self.history = history
        """The eager calls that the worker had come through."""
        self.returncode = died.returncode
        self.output = _LOG_PREFIX.sub("", died.output)

    @property
    def is_timeout(self) -> bool:
        return self.returncode is None

    @property
    def last_words(self) -> str:
        """The line in which the process said why it ended, if it did."""
        lines = [match.group() for match in _LAST_WORDS.finditer(self.output)]
        return lines[-1] if lines else ""

    @property
    def cause(self) -> str:
        """What is the same for crashes that one fault causes."""
        if "SUMMARY:" in self.last_words:  # A sanitizer's, which names the line.
            return self.last_words
        return f"{self.returncode} {re.sub(r'[^A-Za-z]', '', self.last_words)}"


class Subject:
    def __init__(self, target: OpLocation, signature: Signature, seconds: float) -> None:
        """`seconds` is how long a call may take."""
        self.target = target
        self.signature = signature
        self.seconds = seconds
        self.history: List[Call] = []
        """The eager calls that the present worker has come through."""
        self._worker = Worker(lambda: execution.prepare(target))
        self._has_gradients = False
        self._latest: Optional[Tuple[Call, CallResult]] = None
        self._first_memory = 0

    def eager(self, call: Call, fill: int = FILL, seconds: Optional[float] = None) -> CallResult:
        return self.send(CallRequest("eager", call, fill), seconds)

    def result_of(self, call: Call) -> CallResult:
        """Return a call's eager result: the one at hand, if this worker has just made it."""
        if self._latest and self._latest[0] is call:
            return self._latest[1]
        return self.eager(call)

    def in_graph(self, call: Call, threads: int = 1) -> CallResult:
        return self.send(CallRequest("graph", call, FILL, threads))

    def static_shapes(
        self, call: Call, shapes: Optional[Sequence[PartialShape]] = None
    ) -> CallResult:
        """Run the shape function alone, on constants or else on placeholders of these shapes."""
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
            self.restart()  # Kernels are cached with all that they hold, and would use up the cap.
            return result
        if request.mode == "eager":
            self.history.append(request.call)
            if request.fill == FILL:
                self._latest = request.call, result
        return result

    def restart(self) -> None:
        """Let the next call be the first of a new process."""
        self._worker.stop()
        self._has_gradients = False
        self._latest = None
        self._first_memory = 0
        self.history = []
