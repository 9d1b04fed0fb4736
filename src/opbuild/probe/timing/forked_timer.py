"""A timer whose calls run in a worker process that may crash."""

from typing import Any, Callable, List, Optional

from ..checker.core import symptoms
from ..checker.core.scenario import Scenario
from ..checker.core.subject import Experiment, Reference
from ..checker.processes import execution
from ..checker.processes.execution import Answer
from ..checker.processes.forked_subject import IMPORT_SECONDS, SECONDS_TO_COMPILE, CheckerError
from ..checker.processes.worker import Died, Patience, Worker, within
from ..checker.protocol import CheckRequest
from . import stopwatch
from .rounds import NotTimed, Timer


class ForkedTimer(Timer):
    def __init__(
        self, request: CheckRequest, device: str, reference: Optional[Reference] = None
    ) -> None:
        """Time the request's library, or else `reference`."""
        self._request = request
        self._device = device
        self._worker = Worker(lambda: stopwatch.start(request, device, reference))

    def prepare(self, scenario: Scenario) -> None:
        def patience(activity: str) -> Any:
            limit = self._request.seconds if activity else IMPORT_SECONDS
            if activity == "warm-up" and self._device == "GPU":  # The driver may compile PTX.
                limit = max(limit, SECONDS_TO_COMPILE)
            return limit, limit

        experiment = Experiment(stopwatch.prepare, scenario)
        self._ask(patience, execution.execute, self._request, experiment)

    def take_turn(self) -> List[float]:
        return list(self._ask(within(self._request.seconds), stopwatch.take_turn))

    def restart(self) -> None:
        self._worker.stop()

    def _ask(self, patience: Patience, function: Callable[..., Answer], *arguments: Any) -> Any:
        try:
            answer: Answer = self._worker.ask(patience, function, *arguments)
        except Died as died:
            death = symptoms.death_of(died.activity, died.returncode, died.output)
            raise NotTimed("", death) from None
        if answer.own_error:
            raise CheckerError(answer.own_error)
        if answer.verdict:
            raise NotTimed(str(answer.verdict))
        return answer.result
