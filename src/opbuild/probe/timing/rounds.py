"""Times an op and its rivals in turn. In each round, each of them has a new process."""

from abc import ABC, abstractmethod
from statistics import median
from typing import Dict, List, Optional, Sequence

from ..checker.core.scenario import Call, Scenario, Tensor
from ..checker.protocol import Comparison, Death
from . import noise
from .noise import Turns

CURRENT, PREVIOUS, REFERENCE = "current", "previous", "reference"

_STAGES = (5, 4, 6)
"""Numbers of rounds. A rival stays for a later stage only if the noise could hide a difference."""
_MOST_TURNS = 7
_SECONDS_FOR_A_ROW = 0.2
_ONLY_OVERHEAD = 1.5
_TRIVIAL_CALL = Call("Neg", (Tensor("x", "float32", (), (1.0,)),), {})


class NotTimed(Exception):
    """Raised if a call fails. `death` says how the process ended, if it did."""

    def __init__(self, error: str, death: Optional[Death] = None) -> None:
        super().__init__(error)
        self.death = death


class Timer(ABC):
    """Times a build or a reference, in a process of its own."""

    @abstractmethod
    def prepare(self, scenario: Scenario) -> None:
        """Build the graph and warm it up, or raise `NotTimed`."""

    @abstractmethod
    def take_turn(self) -> List[float]:
        """Call the graph for a few milliseconds. Return each call's time, or raise `NotTimed`."""

    @abstractmethod
    def restart(self) -> None:
        """Make the next call run in a new process."""


class Row:
    """The times of one scenario. Each timer is in either `times` or `failures`."""

    def __init__(self, scenario: Scenario, names: Sequence[str]) -> None:
        self.scenario = scenario
        self.times: Dict[str, List[Turns]] = {name: [] for name in names}
        self.failures: Dict[str, NotTimed] = {}

    def seconds(self, name: str = CURRENT) -> float:
        return median(noise.calls_of(self.times[name]))

    def time_once(self, timers: Dict[str, Timer]) -> None:
        """Add one round. The order alternates, so that no timer always follows the same one."""
        turns: Dict[str, List[List[float]]] = {name: [] for name in timers if name in self.times}
        for turn in range(_MOST_TURNS):
            for name in list(turns)[:: -1 if turn % 2 else 1]:
                try:
                    if not turn:
                        timers[name].prepare(self.scenario)
                    turns[name].append(timers[name].take_turn())
                except NotTimed as failure:
                    self.failures[name] = failure
                    del turns[name], self.times[name]
            if CURRENT not in turns or sum(noise.calls_of([*turns.values()])) > _SECONDS_FOR_A_ROW:
                break
        for name, calls in turns.items():
            self.times[name].append(calls)


class Rounds:
    def __init__(
        self, timers: Dict[str, Timer], scenarios: Sequence[Scenario], risk: float
    ) -> None:
        """`risk` is the accepted chance that any row shows a false difference from a rival."""
        self.rows = [Row(scenario, list(timers)) for scenario in scenarios]
        self.overhead = Row(Scenario(_TRIVIAL_CALL, device=scenarios[0].device), [CURRENT])
        self._timers = timers
        self._risk = risk / len(scenarios) / len(_STAGES)

    def run(self) -> None:
        timers = dict(self._timers)
        for rounds in _STAGES:
            for _ in range(rounds):
                self._run_round(timers)
                timers = {name: timers[name] for name in reversed(list(timers))}
            timers = {
                name: timer
                for name, timer in timers.items()
                if name == CURRENT or any(self._is_undecided(row, name) for row in self.rows)
            }
            if len(timers) == 1:
                return

    def is_overhead(self, row: Row, name: str = CURRENT) -> bool:
        return row.seconds(name) < _ONLY_OVERHEAD * self.overhead.seconds()

    def comparison(self, row: Row, rival: str) -> Optional[Comparison]:
        if CURRENT not in row.times or rival not in row.times:
            return None
        return noise.compare(row.times[CURRENT], row.times[rival], self._risk)

    def _is_undecided(self, row: Row, rival: str) -> bool:
        found = self.comparison(row, rival)
        if not found or not noise.is_undecided(found):
            return False
        return not (self.is_overhead(row) and self.is_overhead(row, rival))

    def _run_round(self, timers: Dict[str, Timer]) -> None:
        try:
            for row in (self.overhead, *self.rows):
                if CURRENT in row.times:
                    row.time_once(timers)
                if self.overhead.failures:  # Not even TensorFlow's own op runs.
                    raise self.overhead.failures[CURRENT]
        finally:
            for timer in timers.values():
                timer.restart()
