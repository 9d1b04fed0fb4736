import numpy as np
import pytest

from opbuild.probe.checker.core.scenario import Scenario
from opbuild.probe.checker.core.signature import Attribute
from opbuild.probe.checker.inputs import variations
from support.fake_ops import call, shapes_of, signature, tensor

X = tensor("x", (3, 4))


def anything(call):
    return True


def test_floats_are_also_tried_with_both_signs_above_one_and_at_zero():
    elements = [x for each in variations.of_elements(call(X)) for x in each.tensors[0].elements]
    assert min(elements) < 0 and max(elements) > 1 and 0 in elements


def test_each_flag_and_each_allowed_string_is_tried():
    mode = Attribute("mode", "string", allowed=(b"SUM", b"MEAN", b"MAX"))
    calls = variations.of_attributes(call(keep=False, mode=b"SUM"), signature(keep=bool, mode=mode))
    settings = [tuple(each.attributes.values()) for each in calls]
    assert settings == [(True, b"SUM"), (False, b"MEAN"), (False, b"MAX")]


def test_another_slope_is_tried_on_negative_inputs_where_it_has_an_effect():
    calls = variations.of_attributes(call(X, slope=0.2), signature(slope=0.2))
    assert any(
        each.attributes["slope"] != 0.2 and min(each.tensors[0].elements) < 0 for each in calls
    )


def test_magnified_floats_fit_in_a_half_but_their_squares_do_not_and_indices_stay():
    indices = tensor("indices", (3,), "int32")
    x, same_indices = variations.magnified(call(X, indices)).tensors
    assert max(x.elements) < np.finfo("float16").max.item() < max(x.elements) ** 2
    assert same_indices == indices


def test_a_new_axis_goes_between_the_batch_and_the_channels_and_never_on_a_scalar():
    given = call(tensor("x", (5, 4)), tensor("bias", (4,)), tensor("scale", ()))
    raised = [shapes_of(each) for each in variations.of_one_more_axis(given)]
    assert raised[0] == [(5, 3, 4), (4,), ()]
    assert all(shapes[2] == () for shapes in raised)


@pytest.mark.parametrize("dtype", ["float32", "complex64", "int32", "bool", "string"])
def test_concurrent_callers_get_the_same_shapes_and_distinct_elements(dtype):
    own = call(tensor("x", (3, 4), dtype))
    calls = [own, *(variations.sibling(own, number, anything) for number in (1, 2, 3))]
    assert all(shapes_of(each) == [(3, 4)] for each in calls)
    assert len({tuple(each.tensors[0].elements) for each in calls}) == 4


def test_concurrent_callers_get_keys_of_their_own_unless_the_op_takes_only_small_indices():
    def keys(number, accepts, with_new_keys=True):
        own = call(tensor("keys", (3000,), "int64"))
        return set(variations.sibling(own, number, accepts, with_new_keys).tensors[0].values)

    assert len(keys(1, anything)) > 1000
    assert keys(1, anything).isdisjoint(keys(2, anything))
    assert keys(1, lambda each: max(each.tensors[0].values) < 2) == {0, 1}
    assert keys(1, anything, with_new_keys=False) == {0, 1}


def test_the_most_different_call_changes_all_that_the_op_allows():
    def accepts(each):
        return each.attributes["axis"] == 0 and each.size_of((0, 1)) == 4

    op, groups = signature(axis=0, rate=0.5), [[(0, 0)], [(0, 1)]]
    other = variations.most_different(call(X, axis=0, rate=0.5), op, groups, accepts)
    assert accepts(other)
    assert other.attributes["rate"] != 0.5
    assert other.tensors[0].values != X.values and other.tensors[0].shape != X.shape


def test_a_handle_is_also_tried_empty_and_with_more_data():
    scenario = Scenario(call(tensor("query", (2,))), (call(tensor("keys", (2,))),))
    others = variations.of_earlier_calls(scenario)
    sizes = {(each.earlier[0].size, each.call.size) for each in others}
    assert {(0, 2), (0, 0), (3, 2), (3, 3)} <= sizes
