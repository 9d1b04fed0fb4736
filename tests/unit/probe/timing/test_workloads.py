import numpy as np
import pytest

from opbuild.probe.checker.inputs.valid import InputFinder
from opbuild.probe.timing import workloads
from opbuild.probe.timing.workloads import Workloads, inputs_text
from support.fake_ops import FakeSubject, check, fake_op, require

FAST = 1e-9


@pytest.fixture(autouse=True)
def few_random_elements(monkeypatch):
    monkeypatch.setattr(workloads, "_RANDOM_ELEMENTS", 1009)


def calls_for(op, crashes=None):
    subject, on_crash = FakeSubject(op), ([] if crashes is None else crashes).append
    finder = InputFinder(subject, op.signature.name, subject.signatures, on_crash)
    valid, _ = finder.find(op.overload, None)
    return [scenario.call for scenario in Workloads(subject, valid, on_crash).scenarios()]


def test_an_elementwise_op_gets_three_sizes_of_random_numbers_of_both_signs():
    calls = calls_for(fake_op(seconds_per_element=FAST)(lambda x: 2 * x))
    texts = ["float32[10, 10]", "float32[100, 100]", "float32[1000, 1000]"]
    assert list(map(inputs_text, calls)) == texts
    elements = calls[-1].tensors[0].values
    assert (len(set(elements)), min(elements) < 0 < max(elements)) == (1009, True)


def test_a_slow_op_ends_at_the_largest_size_that_is_fast():
    calls = calls_for(fake_op(seconds_per_element=1e-7)(lambda x: 2 * x))
    assert [call.size for call in calls] == [100, 100 * 100, 316 * 316]


def test_numbers_that_give_nan_are_not_timed():
    calls = calls_for(fake_op()(lambda x: np.log(x)))
    assert all(min(call.tensors[0].values) > 0 for call in calls)


def test_indices_reach_over_the_whole_axis():
    @fake_op("table: float32, ids: int32 -> y: float32")
    def gather(table, ids):
        require(table.ndim == ids.ndim == 1, "table and ids must be vectors")
        require(ids.min() >= 0 and ids.max() < len(table), "ids is out of range")
        return table[ids]

    table, ids = calls_for(gather)[-1].tensors
    assert table.size > max(ids.values) > table.size / 2


def test_if_one_axis_has_a_limit_another_one_grows():
    @fake_op(seconds_per_element=FAST)
    def narrow(x):
        require(x.ndim == 2 and x.shape[1] <= 16, "x must have at most 16 columns")
        return 2 * x

    assert calls_for(narrow)[-1].size > 900_000


def test_an_op_of_one_size_is_timed_at_that_size():
    @fake_op()
    def fixed(x):
        require(x.shape == (2, 2), "x must be 2 by 2")
        return 2 * x

    assert list(map(inputs_text, calls_for(fixed))) == ["float32[2, 2]"]


def test_a_crash_at_a_large_size_is_reported_and_the_smaller_sizes_are_timed():
    @fake_op(seconds_per_element=FAST)
    def overflows(x):
        check(x.size < 50_000)
        return 2 * x

    crashes = []
    assert [call.size for call in calls_for(overflows, crashes)] == [100, 10_000]
    assert [crash.experiment.scenario.call.size for crash in crashes] == [316 * 316]
