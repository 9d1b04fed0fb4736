from opbuild.probe.checker.inputs import sizes
from support.fake_ops import call, shapes_of, tensor

SQUARES = call(tensor("a", (2, 2)), tensor("b", (2, 2)))


def can_multiply(call):
    a, b = shapes_of(call)
    return a[1] == b[0]


def test_axes_that_must_be_equal_form_a_group_and_the_others_get_distinct_sizes():
    spread, groups = sizes.spread(SQUARES, can_multiply)
    assert sorted(groups) == [[(0, 0)], [(0, 1), (1, 0)], [(1, 1)]]
    assert can_multiply(spread)
    assert len({spread.size_of(group[0]) for group in groups}) == 3


def test_the_same_axis_of_all_inputs_stays_equal_for_a_kernel_that_checks_nothing():
    spread, _ = sizes.spread(SQUARES, lambda _: True)
    a, b = shapes_of(spread)
    assert a == b and a[0] != a[1]


def test_a_fixed_size_is_kept_and_is_in_no_group():
    points = call(tensor("x", (2, 3)))
    spread, groups = sizes.spread(points, lambda each: shapes_of(each)[0][1] == 3)
    assert (groups, spread.size_of((0, 1))) == ([[(0, 0)]], 3)


def test_an_attribute_of_1_is_raised_together_with_the_size_that_depends_on_it():
    def accepts(each):
        return each.size_of((0, 1)) == 3 * each.attributes["heads"]

    one_head = call(tensor("x", (5, 3)), heads=1)
    larger = sizes.with_larger_attributes(one_head, ["heads"], [[(0, 0)]], accepts)
    assert (larger.attributes, shapes_of(larger)) == ({"heads": 2}, [(5, 6)])
    assert sizes.with_larger_attributes(one_head, ["heads"], [], lambda _: False) == one_head


def test_the_batch_is_the_first_axis_that_the_output_shares():
    gather = call(tensor("table", (7, 4)), tensor("ids", (3,)), tensor("weights", (3,)))
    groups = [[(0, 0)], [(0, 1)], [(1, 0), (2, 0)]]
    assert sizes.batch_of(gather, groups, (3, 4)) == [1, 2]


def test_the_batch_of_a_reduction_is_the_first_inputs_first_axis():
    loss = call(tensor("x", (3, 4)), tensor("labels", (3,)))
    assert sizes.batch_of(loss, [[(0, 0), (1, 0)], [(0, 1)]], ()) == [0, 1]


def test_a_fixed_axis_or_the_side_of_a_square_matrix_is_no_batch():
    square = call(tensor("x", (3, 3)))
    assert sizes.batch_of(square, [[(0, 1)]], (3, 3)) == []
    assert sizes.batch_of(square, [[(0, 0), (0, 1)]], (3, 3)) == []


def test_a_large_example_is_made_small_as_far_as_the_op_accepts_it():
    example = call(tensor("x", (500, 40), elements=tuple(range(20000))))
    small = sizes.compacted(example, lambda each: each.size_of((0, 1)) == 40)
    assert shapes_of(small) == [(8, 40)]
    assert len(small.tensors[0].values) < 200
    assert sizes.compacted(example, lambda _: False) == example


def test_a_small_example_is_kept_as_the_user_wrote_it():
    example = call(tensor("x", (30, 20)))
    assert sizes.compacted(example, lambda _: True) == example
