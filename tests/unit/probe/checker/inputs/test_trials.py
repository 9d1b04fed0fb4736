import pytest

from opbuild.probe.checker.core.evidence import Evidence
from opbuild.probe.checker.core.verdicts import Refused
from opbuild.probe.checker.inputs.trials import Explorer, Role
from opbuild.probe.checker.inputs.valid import ValidInput
from support.fake_ops import FakeSubject, Killed, check, fake_op, hang, require

BAD_ALLOC = "terminate called after throwing an instance of 'std::bad_alloc'"


class Explored:
    """The trials and the faults for an op whose one input is a vector or a scalar."""

    def __init__(self, op, shape=(3,), device="CPU"):
        subject = FakeSubject(op)
        evidence = Evidence(subject)
        explorer = Explorer(subject, op.signature, evidence)
        typical = op.scenario(shape)._replace(device=device)
        valid = ValidInput(op.overload, typical, [[(0, 0)]] if shape else [], [], [])
        self.trials = list(explorer.trials(valid, is_first=True))
        self.faults = [(case.kind, case.label) for case in evidence.worth_reporting()]
        self.has_given_up = explorer.has_given_up

    def calls(self, role):
        return [trial.scenario.call for trial in self.trials if role in trial.roles]

    def sizes(self, role):
        return [call.size for call in self.calls(role)]

    def labels(self, role):
        return [trial.label for trial in self.trials if role in trial.roles]


def test_a_healthy_op_gets_its_ordinary_trials_first_and_no_fault():
    @fake_op()
    def root(x):
        require(x.ndim == 1 and (x[:3] >= 0).all(), "x must be a vector without negative numbers")
        return x

    explored = Explored(root)
    assert explored.faults == []
    assert [trial.roles for trial in explored.trials[:2]] == [{Role.TYPICAL}, {Role.ORDINARY}]
    assert all(min(call.tensors[0].elements) >= 0 for call in explored.calls(Role.ORDINARY))
    assert "an empty tensor for x" in explored.labels(Role.EDGE)
    assert {"rank 0 for x", "negative values in x"} <= set(explored.labels(Role.REFUSED))


@pytest.mark.parametrize(("seconds", "longest"), [(1e-9, 65537), (1e-4, 1031), (1e-2, None)])
def test_inputs_grow_only_while_the_calls_are_fast_and_a_slow_op_is_no_fault(seconds, longest):
    @fake_op(seconds_per_element=0)
    def linear(x, process):
        process.spend(x.size * seconds)
        return x

    explored = Explored(linear)
    assert explored.faults == []
    assert explored.sizes(Role.LONGEST) == ([longest] if longest else [])
    assert explored.sizes(Role.BUSIEST) == [longest or 3]


def test_an_op_that_needs_a_power_of_two_still_gets_a_long_input():
    @fake_op()
    def fourier(x):
        require(x.size & (x.size - 1) == 0, "the length must be a power of two")
        return x

    assert Explored(fourier, (4,)).sizes(Role.LONGEST) == [16384]


def test_each_mode_that_an_error_lists_is_tried_and_gets_a_busy_trial():
    @fake_op(mode=b"fast")
    def reduce(x, mode):
        require(mode in (b"fast", b"exact"), "mode must be 'fast' or 'exact'")
        return x

    modes = [call.attributes["mode"] for call in Explored(reduce).calls(Role.BUSIEST)]
    assert modes == [b"fast", b"exact"]


def test_a_crash_on_an_edge_case_is_a_fault_that_names_the_edge():
    @fake_op()
    def first(x):
        check(x.size)
        return x

    explored = Explored(first)
    assert explored.faults == [("crash", "an empty tensor for x")]
    assert not explored.has_given_up


def test_a_cxx_exception_is_marked_for_a_test_in_a_graph():
    @fake_op()
    def at(x):
        if not x.size:
            raise Refused("vector::_M_range_check", is_cxx_exception=True)
        return x

    assert set(Explored(at).labels(Role.THROWS)) == {"an empty tensor for x"}


def test_after_a_hang_the_remaining_cases_are_left_out():
    @fake_op()
    def endless_if_empty(x):
        return x if x.size else hang()

    explored = Explored(endless_if_empty)
    assert explored.faults == [("timeout", "an empty tensor for x")]
    assert explored.has_given_up
    assert "zeros in x" not in explored.labels(Role.EDGE)


@pytest.mark.parametrize("seconds", [1e-9, 1e-7, 1e-3])
def test_reaching_the_time_limit_is_no_fault_if_the_cost_grows_with_a_value(seconds):
    @fake_op("steps: int64 -> y: int64")
    def iterate(steps, process):
        process.spend(int(steps.sum()) * seconds)
        return steps

    explored = Explored(iterate, ())
    assert (explored.faults, explored.has_given_up) == ([], False)


@pytest.mark.parametrize(
    ("dtype", "faults"), [("int32", []), ("int64", [("crash", "a huge value in size")])]
)
def test_running_out_of_memory_is_a_fault_only_for_a_size_that_no_machine_has(dtype, faults):
    @fake_op(f"size: {dtype} -> y: {dtype}")
    def allocate(size, process):
        check(size.sum() < 2**30, BAD_ALLOC)
        process.spend(int(size.sum()) * 1e-8)
        return size

    assert Explored(allocate, ()).faults == faults


@pytest.mark.parametrize(("failure", "kind"), [(hang, "timeout"), (lambda: check(False), "crash")])
def test_a_huge_value_that_fails_though_smaller_ones_cost_nothing_is_a_fault(failure, kind):
    @fake_op("n: int32 -> y: int32")
    def next_power_of_two(n):
        return failure() if n.sum() > 2**30 else n

    assert Explored(next_power_of_two, ()).faults == [(kind, "a huge value in n")]


def test_the_slow_first_call_of_a_process_is_not_taken_for_a_cost_that_grows():
    @fake_op("n: int32 -> y: int32")
    def lookup(n, process):
        if n.sum() == 2**22 and not process.state:
            process.state["warm"] = process.spend(0.1)
        check(n.sum() < 2**30)
        return n

    assert Explored(lookup, ()).faults == [("crash", "a huge value in n")]


def descriptors(bits, fail):
    @fake_op(seconds_per_element=0)
    def describe_atoms(x):
        size = (x.size * 1656 + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)
        if size < 0:
            raise fail(f"Check failed: size >= 0 ({size} vs. 0)")
        if size > 2**30:
            raise fail(BAD_ALLOC)
        return x

    return describe_atoms


@pytest.mark.parametrize("fail", [Killed, lambda text: Refused(text, is_cxx_exception=True)])
def test_a_size_that_overflows_an_int_is_found_and_its_64_bit_twin_is_not(fail):
    assert Explored(descriptors(32, fail)).labels(Role.OVERFLOWS) == ["the shape [1572864] for x"]
    healthy = Explored(descriptors(64, fail))
    assert (healthy.labels(Role.OVERFLOWS), healthy.faults) == ([], [])


def test_an_overflow_is_not_looked_for_on_a_gpu_or_reported_if_the_op_rejects_it():
    assert Explored(descriptors(32, Killed), device="GPU").labels(Role.OVERFLOWS) == []
    assert Explored(descriptors(32, Refused)).labels(Role.OVERFLOWS) == []
