import itertools

import pytest

from opbuild.probe.checker.core.scenario import Scenario
from opbuild.probe.timing.rounds import CURRENT, PREVIOUS, REFERENCE, NotTimed, Rounds, Timer
from support.fake_ops import call, tensor

OVERHEAD = 1e-4
SMALL, LARGE = (Scenario(call(tensor("x", (size,)))) for size in (10, 10**4))


class FakeTimer(Timer):
    """Each new process is slower by the next of `factors`. No real time passes."""

    def __init__(self, per_element=1e-7, factors=(1,), rejects=None, log=None):
        self.processes = 0
        self.log = [] if log is None else log
        self._per_element, self._factors, self._rejects = per_element, factors, rejects

    def prepare(self, scenario):
        if self._rejects and self._rejects(scenario):
            raise NotTimed("it rejects the inputs")
        self._size = scenario.call.size

    def take_turn(self):
        self.log.append((self, self._size))
        factor = self._factors[self.processes % len(self._factors)]
        return [(OVERHEAD + self._size * self._per_element) * factor]

    def restart(self):
        self.processes += 1


def run(scenarios=(SMALL, LARGE), **timers):
    rounds = Rounds(timers, scenarios, 0.05)
    rounds.run()
    return rounds


def test_a_slower_kernel_shows_at_the_size_that_is_more_than_overhead():
    rounds = run(current=FakeTimer(1.3e-7), previous=FakeTimer())
    assert [rounds.is_overhead(row) for row in rounds.rows] == [True, False]
    assert [rounds.comparison(row, PREVIOUS).is_real for row in rounds.rows] == [False, True]
    assert rounds.comparison(rounds.rows[1], REFERENCE) is None


def test_the_builds_take_turns_and_neither_is_always_first():
    log = []
    current, previous = FakeTimer(log=log), FakeTimer(log=log)
    run([LARGE], current=current, previous=previous)
    order = [timer for timer, size in log if size > 1]
    assert max(len(list(turns)) for _, turns in itertools.groupby(order)) == 2
    assert order[:4] == [current, previous, previous, current]


def test_only_a_noisy_rival_gets_more_processes():
    timers = {"previous": FakeTimer(factors=(0.7, 1.4)), "reference": FakeTimer(3e-7)}
    rounds = run(current=FakeTimer(), **timers)
    assert [timer.processes for timer in timers.values()] == [15, 5]
    assert not rounds.comparison(rounds.rows[1], PREVIOUS).is_real


def test_noise_in_a_row_of_only_overhead_takes_no_more_processes():
    previous = FakeTimer(factors=(0.7, 1.4))
    run([SMALL], current=FakeTimer(), previous=previous)
    assert previous.processes == 5


def test_a_slow_call_is_made_once_in_each_process():
    current = FakeTimer(1e-4)
    run([LARGE], current=current)
    assert [size for _, size in current.log].count(10**4) == current.processes


@pytest.mark.parametrize("name", [CURRENT, PREVIOUS])
def test_a_failure_costs_only_its_own_row(name):
    timers = {CURRENT: FakeTimer(), PREVIOUS: FakeTimer(), name: FakeTimer(rejects=SMALL.__eq__)}
    rounds = run(**timers)
    assert [list(row.failures) for row in rounds.rows] == [[name], []]
    assert [bool(rounds.comparison(row, PREVIOUS)) for row in rounds.rows] == [False, True]


def test_a_device_on_which_nothing_runs_raises_and_leaves_no_process():
    current = FakeTimer(rejects=lambda _: True)
    with pytest.raises(NotTimed):
        run(current=current)
    assert current.processes == 1
