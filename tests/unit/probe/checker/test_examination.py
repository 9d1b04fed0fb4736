import pytest

from opbuild.probe.checker.core.comparison import require_agreement, rounding_of_sum
from opbuild.probe.checker.core.subject import DeviceUnavailable
from opbuild.probe.checker.core.verdicts import ReferenceFailed, Violation
from opbuild.probe.checker.examination import Examination
from opbuild.probe.checker.inputs.trials import Role
from opbuild.probe.checker.properties import arguments
from opbuild.probe.checker.properties.entry import UNSTEADY, Property
from support.fake_ops import FakeSubject, Killed, check, fake_op, hang, require

TYPICAL = frozenset({Role.TYPICAL})
ACCEPTED = TYPICAL | {Role.EXAMPLE, Role.ORDINARY, Role.LARGE, Role.EDGE}
BOTH_DEVICES = {"devices": ("CPU", "GPU")}
BOTH_TYPES = {"arguments": "x: T -> y: T", "T": ("float32", "float64")}


def repeats_agree(program):
    require_agreement("repeats", program.run(), program.run(), rounding_of_sum(1))


def values_match(program, reference, has_one_output):
    got = program.run()
    expected = reference(program.inputs[0])
    require_agreement("values", [expected], got, rounding_of_sum(1))


def always_fails(program):
    raise Violation("broken")


TABLE = (
    Property("repeats", repeats_agree, TYPICAL, TYPICAL, shared_cause=UNSTEADY),
    Property(
        "values", values_match, ACCEPTED, TYPICAL, arguments=arguments.with_reference, compares=True
    ),
)


def twice(x):
    return x + x


def examined(op, table=TABLE, reference=twice, examples=(), other_ops=()):
    subject = FakeSubject(op, *other_ops)
    examination = Examination(subject, op.signature.name, subject.signatures, table, reference)
    examination.run(op.signature.overloads(["CPU", "GPU"]), examples)
    return examination


def vector_op(kernel, **definition):
    """Return an op that takes only a vector. It is slow, so that its inputs stay small."""

    @fake_op(seconds_per_element=1e-4, **definition)
    def op(x, process):
        require(x.ndim == 1, "x must be a vector")
        return kernel(x, process)

    return op


double = vector_op(lambda x, _: x * 2)


def kinds(examination):
    return [case.kind for case in examination.evidence.worth_reporting()]


def test_a_healthy_op_has_no_fault_and_lists_every_check():
    examination = examined(double)
    assert kinds(examination) == []
    assert examination.coverage.summary() == (("edges", "repeats", "values"), {}, ("CPU",))


def test_a_check_that_could_not_run_is_not_listed_and_says_why():
    coverage = examined(double, reference=None).coverage.summary()
    assert coverage[:2] == (("edges", "repeats"), {"values": "it has no reference function"})


def test_a_fault_in_the_second_dtype_alone_is_found():
    op = vector_op(lambda x, _: x * (3 if x.dtype == "float64" else 2), **BOTH_TYPES)
    (case,) = examined(op).evidence.worth_reporting()
    assert (case.kind, case.experiment.scenario.call.tensors[0].dtype) == ("values", "float64")


def test_a_fault_that_every_input_and_dtype_shows_is_reported_once():
    assert kinds(examined(vector_op(lambda x, _: x * 3, **BOTH_TYPES))) == ["values"]


def test_results_that_vary_are_not_also_reported_as_wrong_values():
    def counting(x, process):
        process.state["calls"] = process.state.get("calls", 0) + 1
        return x + process.state["calls"]

    examination = examined(vector_op(counting))
    assert kinds(examination) == ["repeats"]
    assert examination.coverage.summary().left_out == {
        "values": "another fault must be fixed first"
    }


def test_nothing_is_claimed_for_inputs_on_which_a_precondition_fails():
    first = Property("inputs", always_fails, ACCEPTED, is_a_precondition=True)
    examination = examined(double, (first, *TABLE))
    assert kinds(examination) == ["broken"]
    assert examination.coverage.summary().checked == ("edges", "inputs")


def test_a_crash_in_one_property_is_a_fault_and_the_others_are_still_tested():
    def crashes(program):
        raise Killed(activity="gradient")

    examination = examined(double, (Property("gradient", crashes, TYPICAL), *TABLE))
    (case,) = examination.evidence.worth_reporting()
    assert (case.experiment.test, case.crash.death.activity) == (crashes, "gradient")
    assert examination.coverage.summary().checked == ("edges", "gradient", "repeats", "values")


def test_a_property_that_is_too_slow_on_a_large_input_is_left_out_and_is_no_fault():
    slow = Property("threads", lambda program: hang(), frozenset({Role.LONGEST}))
    examination = examined(double, [slow])
    assert kinds(examination) == []
    assert examination.coverage.summary().left_out == {"threads": "a call was too slow"}


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        (ReferenceFailed("TypeError: no such argument"), "TypeError: no such argument"),
        (Killed(activity="reference"), "It ended the process."),
        (Killed(activity="reference", returncode=None), "It was too slow."),
    ],
)
def test_a_reference_that_always_fails_is_not_the_ops_fault(failure, reason):
    def reference(x):
        raise failure

    examination = examined(double, reference=reference)
    assert kinds(examination) == []
    assert examination.coverage.summary()[:2] == (
        ("edges", "repeats"),
        {"values": "the reference fails for every input"},
    )
    assert list(map(str, examination.coverage.reasons_if_never_tested("values"))) == [reason]


def test_an_input_outside_the_references_domain_is_passed_over():
    def only_positive(x):
        if (x <= 0).any():
            raise ReferenceFailed("ValueError")
        return x + x

    op = vector_op(lambda x, _: abs(x) * 2)
    assert kinds(examined(op)) == ["values"]
    examination = examined(op, reference=only_positive)
    assert kinds(examination) == []
    assert "values" in examination.coverage.summary().checked


def test_an_unavailable_gpu_is_tried_once_is_no_fault_and_is_not_listed():
    devices = []

    def kernel(x, process):
        devices.append(process.device)
        if process.device == "GPU":
            raise DeviceUnavailable("all CUDA-capable devices are busy or unavailable")
        return x * 2

    examination = examined(vector_op(kernel, **BOTH_DEVICES, **BOTH_TYPES))
    assert examination.device_errors == {"GPU": "all CUDA-capable devices are busy or unavailable"}
    assert (kinds(examination), examination.without_input, devices.count("GPU")) == ([], {}, 1)
    assert examination.coverage.summary() == (("edges", "repeats", "values"), {}, ("CPU",))


def test_an_op_that_crashes_in_every_call_gets_a_fault_and_is_also_unchecked():
    examination = examined(fake_op()(lambda x: check(False)))
    assert kinds(examination) == ["crash"]
    assert list(examination.without_input) == ["CPU"]
    assert examination.coverage.summary().checked == ()


def test_an_op_that_always_hangs_is_not_waited_for_in_every_dtype():
    dtypes = set()

    @fake_op(**BOTH_TYPES)
    def endless(x):
        dtypes.add(x.dtype.name)
        hang()

    examination = examined(endless)
    assert (kinds(examination), dtypes) == (["timeout"], {"float32"})
    assert list(examination.without_input) == ["CPU, T=float32", "CPU, T=float64"]


def test_an_op_that_rejects_every_call_is_tested_for_the_reason(short_search):
    table = [Property("edges", always_fails, frozenset({Role.UNCALLABLE}), is_essential=False)]
    examination = examined(fake_op()(lambda x: require(False, "No attr named 'n'")), table)
    assert kinds(examination) == ["broken"]
    assert examination.without_input == {"CPU": "No attr named 'n'"}


def test_an_example_is_tested_at_its_full_size():
    op = vector_op(lambda x, _: x * (3 if x.size == 2500 else 2))
    assert kinds(examined(op)) == []
    (case,) = examined(op, examples=[op.scenario((2500,))]).evidence.worth_reporting()
    assert (case.kind, case.label) == ("values", "an example")


def test_a_fault_in_an_edge_case_does_not_hide_the_other_checks():
    def writes_empty_outputs(program):
        if not program.inputs[0].size:
            raise Violation("output-unwritten")

    written = Property("outputs", writes_empty_outputs, ACCEPTED, ACCEPTED, is_a_precondition=True)
    op = vector_op(lambda x, _: twice(x), **BOTH_TYPES)
    examination = examined(op, (written, *TABLE))
    assert [case.kind for case in examination.evidence.worth_reporting()] == ["output-unwritten"]
    assert examination.coverage.summary().left_out == {}


def test_the_first_dtype_on_each_device_gets_the_tests_of_a_first_overload():
    tested = []

    def note(program):
        tested.append((program.scenario.device, program.inputs[0].dtype.name))

    op = vector_op(lambda x, process: x * 2, **BOTH_DEVICES, **BOTH_TYPES)
    examined(op, table=(Property("repeats", note, TYPICAL),))
    assert tested == [("CPU", "float32"), ("GPU", "float32")]


@pytest.mark.parametrize("fault", ["values", "crash"])
def test_every_example_is_also_tested_on_a_second_device(fault):
    def kernel(x, process):
        if (process.device, x.size) != ("GPU", 2500):
            return x * 2
        check(fault != "crash")
        return x * 3

    op = vector_op(kernel, **BOTH_DEVICES)
    examination = examined(op, examples=[op.scenario((3,)), op.scenario((2500,))])
    (case,) = examination.evidence.worth_reporting()
    assert (case.kind, case.experiment.scenario.device) == (fault, "GPU")


@pytest.mark.parametrize(("strict", "faults"), [("CPU", ["example-raises"]), ("GPU", [])])
def test_only_the_first_device_must_accept_every_example(strict, faults):
    def accepts_example(program):
        if program.attempt().error:
            raise Violation("example-raises")

    def kernel(x, process):
        require(process.device != strict or x.size != 2500, "x is too long")
        return x * 2

    op = vector_op(kernel, **BOTH_DEVICES)
    table = [Property("edges", accepts_example, frozenset({Role.EXAMPLE}), can_shrink=False)]
    assert kinds(examined(op, table, examples=[op.scenario((2500,))])) == faults


def test_an_example_that_a_second_device_rejects_is_listed_as_left_out():
    def kernel(x, process):
        require((process.device, x.size) != ("GPU", 2500), "invalid configuration argument")
        return x * 2

    op = vector_op(kernel, **BOTH_DEVICES)
    examination = examined(op, examples=[op.scenario((3,)), op.scenario((2500,))])
    assert examination.coverage.summary().left_out == {
        "examples": "number 2 on GPU: a call was refused: invalid configuration argument"
    }


def test_a_second_device_that_hangs_is_not_waited_for_with_every_example():
    sizes = set()

    def kernel(x, process):
        if process.device == "GPU":
            sizes.add(x.size)
            hang()
        return x * 2

    op = vector_op(kernel, **BOTH_DEVICES)
    examination = examined(op, examples=[op.scenario((size,)) for size in (101, 102, 103)])
    assert (kinds(examination), sizes & {101, 102, 103}) == (["timeout"], {101})


def test_a_second_device_gets_the_higher_ranks():
    @fake_op(seconds_per_element=1e-4, **BOTH_DEVICES)
    def wrong_for_images(x, process):
        require(x.ndim >= 2, "x must be at least a matrix")
        return x * (3 if (process.device, x.ndim) == ("GPU", 4) else 2)

    assert kinds(examined(wrong_for_images)) == ["values"]


@pytest.mark.parametrize("fatal", [[], ["loaded"]], ids=["new", "of-another-maker"])
def test_a_second_device_gets_each_kind_of_resource(fatal):
    @fake_op("-> table: resource", **BOTH_DEVICES)
    def table_open():
        return []

    @fake_op("-> table: resource", **BOTH_DEVICES)
    def load_words():
        return ["loaded"]

    @fake_op("table: resource, x: float32 ->", **BOTH_DEVICES)
    def table_insert(table):
        table.append("inserted")

    @fake_op("table: resource -> size: int32", **BOTH_DEVICES)
    def table_size(table, process):
        check((process.device, table) != ("GPU", fatal))
        return len(table)

    examination = examined(table_size, other_ops=[table_open, load_words, table_insert])
    (case,) = examination.evidence.worth_reporting()
    assert (case.kind, case.experiment.scenario.device) == ("crash", "GPU")
