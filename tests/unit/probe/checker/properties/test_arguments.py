import pytest

from opbuild.probe.checker.core.scenario import Handle
from opbuild.probe.checker.core.signature import Overload
from opbuild.probe.checker.core.subject import Reference
from opbuild.probe.checker.core.verdicts import NotTested
from opbuild.probe.checker.inputs.valid import ValidInput
from opbuild.probe.checker.properties import arguments
from opbuild.probe.checker.properties.entry import Situation
from support.fake_ops import FakeSubject, fake_op, require, signature

CPU, GPU = Overload("CPU", {}), Overload("GPU", {})
REFERENCE = Reference("reference.py", "scale")


@fake_op("x: T -> y: T", T=("float16", "float32", "float64", "int32"), factor=2)
def scale(x, factor):
    return x * factor


@fake_op("table: resource -> size: int64")
def table_size(table):
    return 0


def situation(op, scenario, *others, groups=(), reference=None):
    subject = FakeSubject(op, *others)
    overload = Overload("CPU", op.signature.types_of(scenario.call))
    valid = ValidInput(overload, scenario, list(groups), [], [])
    return Situation(subject, subject.signatures, scenario, valid, reference)


def on_a_table(maker, reference=None, **attributes):
    earlier = (maker.scenario(**attributes).call,)
    scenario = table_size.scenario()._replace(earlier=earlier)
    scenario = scenario.with_call(scenario.call._replace(handles=(Handle("table", 0, 0),)))
    return situation(table_size, scenario, maker, reference=reference)


def dtypes_where(applies, op=scale.signature):
    return {each.types["T"] for each in op.overloads(["CPU"]) if applies(op, each)}


def test_a_gradient_is_checked_only_from_floats_to_floats():
    assert dtypes_where(arguments.has_float_input_and_output) == {"float16", "float32", "float64"}
    assert dtypes_where(arguments.needs_finite_differences) == {"float32", "float64"}
    assert not arguments.has_float_input_and_output(signature("x: float32 -> index: int32"), CPU)
    assert not arguments.has_float_input_and_output(signature("seed: int32 -> y: float32"), CPU)


def test_types_are_compared_only_if_the_op_has_a_second_float_type():
    assert dtypes_where(arguments.has_another_float_type) == {"float16", "float64"}
    assert dtypes_where(arguments.has_a_half_type) == {"float16"}
    only_half = signature("x: T -> y: T", T=("float16", "int32"))
    assert dtypes_where(arguments.has_another_float_type, only_half) == set()


@pytest.mark.parametrize(
    ("own", "pair"), [("float16", ["float16", "float32"]), ("float64", ["float32", "float64"])]
)
def test_a_type_is_compared_with_float32_and_the_narrow_one_comes_first(own, pair):
    both = arguments.in_both_types(situation(scale, scale.scenario().retyped("float32", own)))
    assert [each.call.tensors[0].dtype for each in both] == pair


def test_devices_threads_and_xla_are_compared_only_where_the_op_has_them():
    op = signature()._replace(xla_devices=["GPU"])
    for applies in (arguments.is_on_another_device, arguments.has_an_xla_kernel):
        assert (applies(op, CPU), applies(op, GPU)) == (False, True)
    assert arguments.computes_on_the_cpu(op, CPU) and not arguments.computes_on_the_cpu(op, GPU)
    assert not arguments.is_on_another_device(signature("-> table: resource"), GPU)


def test_a_stateful_op_need_not_repeat_itself_and_may_keep_new_values():
    stateless = situation(scale, scale.scenario())
    stateful = stateless._replace(signatures={"Scale": scale.signature._replace(is_stateful=True)})
    assert arguments.if_stateless(stateless) == (scale.scenario(),)
    with pytest.raises(NotTested, match="stateful"):
        arguments.if_stateless(stateful)
    assert [arguments.for_leaks(each)[1] for each in (stateless, stateful)] == [True, False]


@fake_op("-> table: resource", capacity=8, shared_name=b"")
def table_open():
    return {}


def test_values_need_a_reference_and_a_call_without_handles():
    plain = situation(scale, scale.scenario())
    assert arguments.with_reference(plain._replace(reference=REFERENCE))[1] == REFERENCE
    with pytest.raises(NotTested, match="no reference"):
        arguments.with_reference(plain)
    with pytest.raises(NotTested, match="cannot take a handle"):
        arguments.with_reference(on_a_table(table_open, REFERENCE))


def test_four_concurrent_callers_get_valid_calls_with_other_elements_and_sizes():
    @fake_op()
    def logarithm(x):
        require((x > 0).all(), "x must be positive")
        return x

    given = situation(logarithm, logarithm.scenario((64,)), groups=[[(0, 0)]])
    calls = [each.call for each in arguments.with_siblings_of_other_sizes(given)]
    assert all(map(given.accepts, calls))
    assert len({call.size for call in calls}) == 4
    assert len({call.tensors[0].values for call in calls}) == 4


def test_hidden_state_is_tested_in_a_new_process_against_the_result_so_far():
    given = situation(scale, scale.scenario((3,)))
    scenario, expected, other, *similar = arguments.with_other_calls(given)
    assert given.subject.history == []
    assert other.call.attributes != scenario.call.attributes
    assert any(each.call.tensors == scenario.call.tensors and each != scenario for each in similar)
    assert expected[0].tolist() == given.subject.outputs(scenario)[0].tolist()


def test_hidden_state_is_not_tested_for_an_op_with_only_one_call():
    @fake_op("-> y: float32")
    def constant():
        return 1.0

    with pytest.raises(NotTested, match="no other valid call"):
        arguments.with_other_calls(situation(constant, constant.scenario()))


def test_a_second_resource_is_opened_with_other_arguments_after_the_first():
    scenario, with_second, maker, user = arguments.with_a_second_handle(on_a_table(table_open))
    first, second = with_second.earlier
    assert first.attributes["capacity"] != second.attributes["capacity"]
    assert (with_second.call, maker, user) == (scenario.call, "TableOpen", "TableSize")


def test_a_resource_that_the_user_names_may_be_shared():
    with pytest.raises(NotTested, match="shared by name"):
        arguments.with_a_second_handle(on_a_table(table_open, shared_name=b"words"))


@pytest.mark.parametrize(
    "definition",
    [{"arguments": "-> table: resource", "seed": 0}, {"arguments": "seed: int64 -> t: resource"}],
    ids=["attribute", "input"],
)
def test_a_resource_with_a_seed_is_not_compared_across_devices(definition):
    plain = on_a_table(fake_op("-> table: resource")(dict))
    assert arguments.unless_its_resource_is_seeded(plain) == (plain.scenario,)
    with pytest.raises(NotTested, match="random numbers"):
        arguments.unless_its_resource_is_seeded(on_a_table(fake_op(**definition)(dict)))
