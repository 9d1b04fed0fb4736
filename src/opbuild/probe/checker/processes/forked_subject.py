"""The op under test, called in a worker process that may crash."""

from typing import Any, Dict, List, Optional, Sequence, Set, Tuple

from ..core import symptoms
from ..core.comparison import Outputs
from ..core.scenario import PartialShape, Scenario
from ..core.subject import Attempt, Crash, DeviceUnavailable, Experiment, Subject
from ..core.verdicts import Refused
from ..protocol import CheckRequest
from ..runners import eager, graph
from . import execution
from .execution import Answer
from .worker import Died, Worker, within

IMPORT_SECONDS = 600
SECONDS_TO_COMPILE = 120
_SECONDS_TO_WAIT_ON_A_RESOURCE = 0.25
_ACTIVITIES_THAT_MAY_BLOCK = ("setup", "eager", "concurrent", "graph", "oversized")
_ACTIVITIES_THAT_MAY_COMPILE = ("xla", "prepare-gpu")
_MOST_MEMORY_TO_KEEP = 2**28


class CheckerError(Exception):
    """Raised for a failure of the checker itself, which must not be blamed on the op."""


class ForkedSubject(Subject):
    def __init__(self, request: CheckRequest, turnstile: Any) -> None:
        """`turnstile` is a lock that the checks of all ops share."""
        self.history: List[Scenario] = []
        self._request = request
        self._turnstile = turnstile
        self._device = "CPU"
        self._worker = Worker(lambda: execution.prepare(request.library, self._device))
        self._first_memory = 0
        self._shape_errors: Dict[int, str] = {}
        self._warm_types: Set[Tuple[str, ...]] = set()

    def run(self, experiment: Experiment, seconds: Optional[float] = None) -> Any:
        answer = self._ask_in_turn(experiment, seconds)
        if answer.own_error:  # The op may have damaged this process, so ask a new one.
            self.restart()
            answer = self._ask(experiment, seconds)
        if answer.own_error:
            raise CheckerError(answer.own_error)
        if self.history[-1:] != [experiment.scenario]:
            self.history.append(experiment.scenario)
        self._first_memory = self._first_memory or answer.memory
        if answer.memory - self._first_memory > _MOST_MEMORY_TO_KEEP:
            self.restart()  # Cached kernels keep their memory, and would reach the memory limit.
        error = answer.result.error if isinstance(answer.result, Attempt) else ""
        self._require_device(str(answer.verdict or error))
        if answer.verdict:
            raise answer.verdict
        return answer.result

    def plain_call(self, scenario: Scenario) -> Experiment:
        return Experiment(eager.attempt, scenario)

    def attempt(self, scenario: Scenario, seconds: Optional[float] = None) -> Attempt:
        return self._attempt(self.plain_call(scenario), seconds)

    def attempt_oversized(self, scenario: Scenario, seconds: float) -> Attempt:
        attempt = self._attempt(Experiment(eager.attempt_oversized, scenario), seconds)
        self.history = [each for each in self.history if each != scenario]  # Never replay it.
        return attempt

    def shape_error(
        self, scenario: Scenario, shapes: Optional[Sequence[PartialShape]] = None
    ) -> str:
        key = hash(repr((scenario, shapes)))
        if key not in self._shape_errors:
            try:
                error = self.run(Experiment(graph.shape_error, scenario, (shapes,)))
            except Refused as refused:
                error = str(refused)
            self._shape_errors[key] = error
        return self._shape_errors[key]

    def outputs(self, scenario: Scenario) -> Outputs:
        return list(self.run(Experiment(eager.run_eagerly, scenario)))

    def restart(self) -> None:
        self._worker.stop()
        self._first_memory = 0
        self._warm_types.clear()
        self.history = []

    def _attempt(self, experiment: Experiment, seconds: Optional[float]) -> Attempt:
        try:
            attempt: Attempt = self.run(experiment, seconds)
        except Refused as refused:
            return Attempt(str(refused))
        return attempt

    def _ask_in_turn(self, experiment: Experiment, seconds: Optional[float]) -> Answer:
        """Start no experiment while another op runs one that needs idle cores."""
        with self._turnstile:
            if experiment.needs_idle_cores:
                return self._ask(experiment, seconds)
        return self._ask(experiment, seconds)

    def _ask(self, experiment: Experiment, seconds: Optional[float]) -> Answer:
        if experiment.scenario.device != self._device:
            self.restart()
            self._device = experiment.scenario.device
        types = tuple(tensor.dtype for tensor in experiment.scenario.call.tensors)
        may_compile = self._device == "GPU" and types not in self._warm_types  # From PTX.
        may_wait = bool(experiment.scenario.call.handles)  # As on an empty queue.

        def patience(activity: str) -> Tuple[float, float]:
            limit = seconds or self._request.seconds
            if not activity:  # The worker may be importing the user's files.
                limit = IMPORT_SECONDS
            elif activity in _ACTIVITIES_THAT_MAY_COMPILE or may_compile:
                limit = max(limit, SECONDS_TO_COMPILE)
            can_block = may_wait and activity in _ACTIVITIES_THAT_MAY_BLOCK
            return limit, _SECONDS_TO_WAIT_ON_A_RESOURCE if can_block else limit

        try:
            answer: Answer = self._worker.ask(
                patience, execution.execute, self._request, experiment
            )
        except Died as died:
            history = self.history
            self.restart()
            raise self._explained(died, experiment, history) from None
        if experiment.test is eager.attempt and not getattr(answer.result, "error", True):
            self._warm_types.add(types)
        return answer

    def _explained(self, died: Died, experiment: Experiment, history: List[Scenario]) -> Exception:
        death = symptoms.death_of(died.activity, died.returncode, died.output)
        if symptoms.may_hide_an_exception(death):
            output = died.output + self._exception_text(experiment, died.activity == "oversized")
            death = symptoms.death_of(died.activity, died.returncode, output)
        if died.activity == "start":
            error = CheckerError if self._device == "CPU" else DeviceUnavailable
            return error(death.output.strip() or "A process for the device could not be started.")
        self._require_device(death.output)
        if died.slept:
            return Refused("it waits for another call")
        if died.activity == "setup":  # The check of the earlier op reports this.
            return Refused("an earlier call of the scenario crashes")
        if symptoms.reached_memory_limit(death, experiment.scenario.call):
            return Refused("it needs more memory than a call may have")
        return Crash(experiment, death, history)

    def _exception_text(self, experiment: Experiment, is_oversized: bool) -> str:
        """Return what a graph prints about the call's C++ exception, or "" if there is none."""
        again = Experiment(graph.show_exception, experiment.scenario, (is_oversized,))
        try:
            self._worker.ask(within(self._request.seconds), execution.execute, self._request, again)
        except Died as died:
            return died.output if "terminate called" in died.output else ""
        finally:
            self.restart()
        return ""

    def _require_device(self, text: str) -> None:
        error = self._device != "CPU" and symptoms.device_error(text)
        if error:
            raise DeviceUnavailable(error)
