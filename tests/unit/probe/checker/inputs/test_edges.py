import numpy as np

from opbuild.probe.checker.inputs import edges
from support.fake_ops import call, shapes_of, signature, tensor

GATHER = call(tensor("table", (5, 4)), tensor("ids", (3,), "int32"), axis=0)


def test_related_axes_are_made_empty_together_and_unequal_one_at_a_time():
    pair = call(tensor("a", (3,)), tensor("b", (3,)))
    found = [(shapes_of(call), label) for call, label in edges.of_shapes(pair, [[(0, 0), (1, 0)]])]
    assert ([(0,), (0,)], "an empty tensor for a") in found
    assert ([(3,), (0,)], "an empty tensor for b") in found
    assert ([(3,), (4,)], "another size for b") in found
    assert ([(), (3,)], "rank 0 for a") in found
    assert ([(3,), (3, 2)], "rank 2 for b") in found


def test_a_scalar_is_also_tried_as_an_empty_vector():
    found = edges.of_shapes(call(tensor("scale", ())), [])
    assert [(0,)] in [shapes_of(edge.call) for edge in found]


def test_a_list_is_tried_empty_with_one_member_and_with_an_odd_last_member():
    three = call(*[tensor("xs", (2,))] * 3)._replace(lists=frozenset({"xs"}))
    found = {label: shapes_of(call) for call, label in edges.of_shapes(three, [])}
    assert found["a list of 0 for xs"] == []
    assert found["a list of 1 for xs"] == [(2,)]
    assert found["rank 0 for xs[2]"] == [(2,), (2,), ()]


def test_an_index_equal_to_the_size_and_an_axis_equal_to_the_rank_are_tried():
    found = list(edges.of_limits(GATHER))
    ids = {edge.label: edge.call.tensors[1].elements for edge in found}
    assert ids["the value 5 in ids"] == [1, 0, 5]
    assert GATHER.with_attribute("axis", 2) in [edge.call for edge in found]


def test_zeros_negative_numbers_and_odd_attributes_are_tried():
    given = GATHER.with_attribute("strides", [1, 1])
    found = list(edges.of_values(given, signature(axis=0, strides=[1, 1])))
    assert {"zeros in table", "negative values in ids"} <= {edge.label for edge in found}
    for name, value in [("axis", -1), ("strides", []), ("strides", [0, 0]), ("strides", [1] * 3)]:
        assert given.with_attribute(name, value) in [edge.call for edge in found]


def test_every_edge_value_fits_its_dtype():
    dtypes = ("uint8", "int8", "uint64", "float16")
    given, op = call(*(tensor(dtype, (300,), dtype) for dtype in dtypes)), signature()
    ladders = [edge for ladder in edges.ladders_of_values(given, op) for edge in ladder]
    for edge in [*edges.of_limits(given), *edges.of_values(given, op), *ladders]:
        for each in edge.call.tensors:
            assert not np.isinf(np.array(each.values, each.dtype)).any(), edge.label


def test_huge_values_come_in_growing_order_with_both_signs():
    ladders = edges.ladders_of_values(call(tensor("n", (), "int32")), signature())
    up, down = ([edge.call.tensors[0].values[0] for edge in ladder] for ladder in ladders)
    assert up == sorted(up) and up[-1] == 2**31 - 1
    assert down == [-number for number in up]


def test_the_number_of_outputs_is_never_made_huge():
    split = signature("-> parts: count * float32", count=int)
    assert list(edges.ladders_of_values(call(count=2), split)) == []


def test_some_oversized_input_overflows_an_int_and_none_is_too_large_to_map():
    found = [edge.call for edge in edges.oversized(call(tensor("x", (2, 3))), [(0, 0)])]
    assert any(each.size_of((0, 0)) * 1656 % 2**32 >= 2**31 for each in found)
    assert all(each.size <= 2**25 and each.tensors[0].values == (0,) for each in found)


def test_strings_are_never_oversized_because_each_one_takes_memory():
    assert list(edges.oversized(call(tensor("x", (2,), "string")), [(0, 0)])) == []
