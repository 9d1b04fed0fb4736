from opbuild.probe.checker.core.shrinking import shrink, smaller
from support.fake_ops import call, shapes_of, tensor

PRODUCT = call(tensor("a", (1031, 5)), tensor("b", (5, 3)))


def test_a_fault_that_every_size_shows_is_reported_for_one_element():
    assert shapes_of(shrink(PRODUCT, {}, lambda _: True)) == [(1, 1), (1, 1)]


def test_only_the_size_that_the_fault_needs_stays_large():
    smallest = shrink(call(tensor("x", (1031,))), {}, lambda each: each.size >= 10)
    assert shapes_of(smallest) == [(16,)]


def test_sizes_that_were_equal_stay_equal():
    candidates = [shapes_of(each) for each in smaller(PRODUCT)]
    assert [(1031, 2), (2, 3)] in candidates
    assert all(a[1] == b[0] for a, b in candidates)


def test_an_empty_tensor_stays_empty():
    assert shapes_of(shrink(call(tensor("x", (0, 7))), {}, lambda _: True)) == [(0, 1)]


def test_only_the_attributes_that_the_fault_needs_stay_unusual():
    usual, odd = {"axis": 0, "keep": False}, call(axis=3, keep=True)
    smallest = shrink(odd, usual, lambda each: each.attributes["keep"])
    assert smallest.attributes == {"axis": 0, "keep": True}


def test_a_call_that_cannot_be_shrunk_is_kept_after_few_tries():
    large, tried = call(tensor("x", (100, 200, 300, 400, 500))), []
    assert shrink(large, {}, tried.append) == large
    assert 0 < len(tried) < 20
