import math
import random

import pytest

from opbuild.probe.timing import noise


def processes(*seconds):
    return [[[each] * 3] * 2 for each in seconds]


@pytest.mark.parametrize(
    ("degrees", "risk", "in_the_tables"),
    [(1, 0.05, 12.706), (2, 0.05, 4.303), (4, 0.01, 4.604), (9, 0.05, 2.262), (14, 0.001, 4.140)],
)
def test_the_critical_value_is_students(degrees, risk, in_the_tables):
    assert noise.critical_t(degrees, risk) == pytest.approx(in_the_tables, abs=0.001)


def test_the_spread_is_half_the_interquartile_range_and_ignores_an_interrupted_call():
    assert noise.spread([8, 9, 10, 11, 5000]) == pytest.approx(0.1)
    assert noise.spread([3]) == 0


def test_a_steady_difference_is_real_in_either_direction():
    slow, fast = processes(1.29, 1.3, 1.31), processes(1, 1, 1)
    seconds, ratio, _, is_real = noise.compare(slow, fast, 0.05)
    assert (seconds, round(ratio, 2), is_real) == (1, 1.3, True)
    assert noise.compare(fast, slow, 0.05).is_real


def test_a_tiny_difference_is_never_real_and_needs_no_more_samples():
    found = noise.compare(processes(1.03, 1.03), processes(1, 1), 0.05)
    assert (found.is_real, noise.is_undecided(found)) == (False, False)
    assert found.noise == pytest.approx(0.05)


def test_processes_that_disagree_decide_nothing_however_steady_their_calls_are():
    found = noise.compare(processes(1.9, 1, 1.2), processes(1, 1, 1), 0.05)
    assert (found.is_real, noise.is_undecided(found)) == (False, True)


def test_a_machine_that_slows_down_affects_both_sides_alike():
    ours, theirs = [[[1.3], [2.6], [5.2]]] * 2, [[[1], [2], [4]]] * 2
    assert noise.compare(ours, theirs, 0.05).ratio == pytest.approx(1.3)


def test_equal_speeds_are_called_different_about_as_often_as_the_risk_says():
    generator = random.Random(0)

    def five():
        return processes(*(math.exp(generator.gauss(0, 0.3)) for _ in range(5)))

    assert 25 <= sum(noise.compare(five(), five(), 0.1).is_real for _ in range(400)) <= 55
