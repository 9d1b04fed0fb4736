"""Times the ops of a library, one after another. This process never loads the library."""

import sys
import threading
import traceback
from typing import Dict, List, Optional, Sequence

from ..checker.core import source
from ..checker.core.scenario import Scenario
from ..checker.core.signature import Overload
from ..checker.core.subject import Crash, DeviceUnavailable, Experiment
from ..checker.core.verdicts import Refused
from ..checker.inputs.valid import InputFinder
from ..checker.library import obstacle_to_calling, prepare_to_fork, users_files
from ..checker.processes import survey
from ..checker.processes.forked_subject import IMPORT_SECONDS, ForkedSubject
from ..checker.processes.survey import LibraryFacts, UsersFiles
from ..checker.processes.worker import Worker, within
from ..checker.protocol import (
    BENCH_PROGRESS,
    RESOURCE_ELSEWHERE,
    BenchRequest,
    FailedCall,
    LibraryBench,
    OpBench,
    Timing,
)
from . import noise, stopwatch
from .forked_timer import ForkedTimer
from .rounds import CURRENT, PREVIOUS, REFERENCE, NotTimed, Rounds, Row, Timer
from .workloads import Workloads, inputs_text


def bench(request: BenchRequest) -> LibraryBench:
    calls = request.calls
    prepare_to_fork()
    worker = Worker(prepare=lambda: None)
    facts = worker.ask(within(IMPORT_SECONDS), survey.of_library, calls.library, calls.ops)
    files = users_files(worker, calls, facts.signatures)
    worker.stop()
    ops = []
    for number, op in enumerate(request.ops, 1):
        sys.stdout.write(BENCH_PROGRESS.format(op, number, len(request.ops)) + "\n")
        sys.stdout.flush()
        obstacle = _obstacle(op, facts)
        ops.append(
            OpBench(op, obstacle=obstacle) if obstacle else _Bench(op, request, facts, files).run()
        )
    return LibraryBench(tuple(ops), files.errors)


def _obstacle(op: str, facts: LibraryFacts) -> str:
    obstacle = obstacle_to_calling(facts.signatures.get(op), facts.devices)
    if obstacle or facts.signatures[op].is_stateful:
        return obstacle
    if not facts.signatures[op].inputs:
        return "has neither inputs nor state, so a graph computes its result only once"
    if not facts.signatures[op].outputs:
        return "has neither outputs nor state, so a graph drops the call"
    return ""


class _Bench:
    """Times one op, for its most usual types on each device."""

    def __init__(
        self, op: str, request: BenchRequest, facts: LibraryFacts, files: UsersFiles
    ) -> None:
        self._op = op
        self._request = request
        self._examples = files.examples.get(op, [])
        self._reference = files.references.get(op)
        self._subject = ForkedSubject(request.calls, threading.Lock())
        self._crashes: List[Crash] = []
        self._finder = InputFinder(self._subject, op, facts.signatures, self._crashes.append)
        self._overloads: Dict[str, Overload] = {}
        for overload in facts.signatures[op].overloads(facts.devices):
            self._overloads.setdefault(overload.device, overload)
        self._result = OpBench(op, without_input={}, device_errors={})

    def run(self) -> OpBench:
        for device, overload in self._overloads.items():
            try:
                self._time(self._scenarios(overload))
            except DeviceUnavailable as error:
                self._result.device_errors[device] = str(error)
            except NotTimed as error:
                self._result.device_errors[device] = (
                    error.death.output if error.death else str(error)
                )
            except Exception:
                self._result = self._result._replace(own_error=traceback.format_exc())
            finally:
                self._subject.restart()
        return self._result

    def _scenarios(self, overload: Overload) -> Dict[str, Scenario]:
        """Return the scenarios to time, by their descriptions."""
        examples = [example._replace(device=overload.device) for example in self._examples]
        start = next(filter(self._subject.accepted, examples), None)
        self._crashes.clear()
        valid, failure = self._finder.find(overload, start and self._finder.compacted(start))
        generated = []
        if valid:  # A crash on an input that the search has passed over is left to `check`.
            generated = Workloads(self._subject, valid, self._add_crash).scenarios()
        elif self._crashes:
            self._add_crash(self._crashes[0])
        elif failure:
            self._result.without_input[str(overload)] = failure.error
        scenarios = {inputs_text(scenario.call): scenario for scenario in generated}
        for number, example in enumerate(examples, 1):
            scenarios[f"example {number}: {inputs_text(example.call)}"] = example
        return {text: scenario for text, scenario in scenarios.items() if self._is_steady(scenario)}

    def _is_steady(self, scenario: Scenario) -> bool:
        """Return whether a repeated call does the same work. It may not, if it fills a queue."""
        try:
            if not scenario.call.handles:
                return True
            if self._subject.run(Experiment(stopwatch.repeats_its_result, scenario)):
                return True
        except Crash as crash:
            self._add_crash(crash)
            return False
        except Refused as refused:  # As when a second call finds the queue empty.
            if str(refused) == RESOURCE_ELSEWHERE:  # The search for inputs has reported this.
                return False
        obstacle = "may change its resource, so that repeated calls do different work"
        self._result = self._result._replace(obstacle=obstacle)
        return False

    def _time(self, scenarios: Dict[str, Scenario]) -> None:
        self._subject.restart()
        if not scenarios:
            return
        risk = self._request.risk / len(self._request.ops) / len(self._overloads)
        listed = list(scenarios.values())
        rounds = Rounds(self._timers(listed), listed, risk)
        rounds.run()
        for text, row in zip(scenarios, rounds.rows):
            if CURRENT in row.failures:
                self._add_failure(_failed_call(row, CURRENT))
            else:
                timings = (*self._result.timings, _timing(text, row, rounds))
                self._result = self._result._replace(timings=timings)

    def _timers(self, scenarios: Sequence[Scenario]) -> Dict[str, Timer]:
        calls, previous, device = self._request.calls, self._request.previous, scenarios[0].device
        timers: Dict[str, Timer] = {CURRENT: ForkedTimer(calls, device)}
        if previous:
            timers[PREVIOUS] = ForkedTimer(calls._replace(library=previous), device)
        if self._reference and not scenarios[0].call.handles:  # A reference takes no handle.
            timers[REFERENCE] = ForkedTimer(calls, device, self._reference)
        return timers

    def _add_crash(self, crash: Crash) -> None:
        self._add_failure(FailedCall(source.calls_text(crash.experiment.scenario), "", crash.death))

    def _add_failure(self, failure: Optional[FailedCall]) -> None:
        self._result = self._result._replace(failure=self._result.failure or failure)


def _timing(inputs: str, row: Row, rounds: Rounds) -> Timing:
    return Timing(
        device=row.scenario.device,
        inputs=inputs,
        seconds=row.seconds(),
        spread=noise.spread(noise.calls_of(row.times[CURRENT])),
        overhead_seconds=rounds.overhead.seconds(),
        is_overhead=rounds.is_overhead(row),
        reference=rounds.comparison(row, REFERENCE),
        previous=rounds.comparison(row, PREVIOUS),
        reference_failure=_failed_call(row, REFERENCE),
        previous_failure=_failed_call(row, PREVIOUS),
    )


def _failed_call(row: Row, name: str) -> Optional[FailedCall]:
    failure = row.failures.get(name)
    if not failure:
        return None
    calls = source.calls_text(row.scenario) if name == CURRENT else ""
    return FailedCall(calls, str(failure), failure.death)
