import numpy as np
import pytest

from opbuild.probe.checker.core.comparison import first_mismatch, require_agreement, rounding_of_sum
from opbuild.probe.checker.core.verdicts import NotTested, Violation

NAN, INF = float("nan"), float("inf")


def mismatch(expected, got, dtype="float32", terms=1):
    arrays = [np.array(expected, dtype)], [np.array(got, dtype)]
    return first_mismatch(*arrays, rounding_of_sum(terms))


def test_rounding_errors_are_allowed_in_proportion_to_the_largest_element():
    assert not mismatch([1.0], [1.000001])
    assert mismatch([1.0], [1.001])
    assert not mismatch([1e6, 1.0], [1e6, 1.001])


def test_the_tolerance_follows_the_dtype_but_a_double_needs_only_the_precision_of_a_float():
    assert not mismatch([1.0], [1.01], "float16")
    assert mismatch([1.0], [1.1], "float16")
    assert not mismatch([1.0], [1.000001], "float64")


def test_a_longer_sum_may_differ_more_but_never_by_a_quarter():
    assert not mismatch([1.0], [1.001], terms=10**5)
    assert mismatch([1.0], [1.25], terms=10**12)


def test_nan_and_infinity_agree_only_with_themselves():
    assert not mismatch([NAN, INF, 0.0, 1.0], [-NAN, INF, -0.0, 1.000001])
    for one, other in [(NAN, 1.0), (1.0, NAN), (INF, -INF), (INF, NAN), (1.0, INF)]:
        assert mismatch([one], [other]), (one, other)


def test_an_infinite_element_does_not_excuse_an_error_in_another():
    assert mismatch([INF, NAN, 1.0], [INF, NAN, 2.0]).place == "[2]"


def test_integers_must_be_equal_even_beyond_the_precision_of_a_double():
    found = mismatch([2**62], [2**62 + 1], "int64", terms=10**6)
    assert (found.expected, found.got) == (str(2**62), str(2**62 + 1))


def test_the_imaginary_part_is_compared():
    assert mismatch([1 + 1j], [1 - 1j], "complex128")
    assert not mismatch([1 + 1j], [1 + 1.000001j], "complex128")


def test_equal_numbers_of_two_dtypes_agree():
    assert not first_mismatch([np.array([3])], [np.float32([3])], rounding_of_sum(1))


def test_another_shape_is_a_mismatch_even_if_it_would_broadcast():
    found = mismatch([1.0, 1.0], [[1.0, 1.0]])
    assert (found.expected, found.got) == ("of shape [2]", "of shape [1, 2]")


def test_a_scalar_has_no_subscript():
    assert mismatch(1.0, 2.0).place == ""


def test_two_long_strings_are_shown_where_they_differ():
    start, end = b"a" * 500, b"z" * 500
    found = mismatch([start + b"ONE" + end], [start + b"TWO" + end], object)
    for text, word in [(found.expected, "aONEz"), (found.got, "aTWOz")]:
        assert word in text
        assert text.startswith("...") and text.endswith("...") and len(text) < 80


def test_a_long_string_that_is_cut_short_is_shown_at_its_end():
    found = mismatch([b"a" * 500 + b"END"], [b"a" * 500], object)
    assert found.expected.endswith("aEND'") and found.got.endswith("aa'")


def test_short_strings_are_shown_whole_and_in_ascii():
    found = mismatch([b"same", b"\xff"], [b"same", b""], object)
    assert (found.place, found.expected, found.got) == ("[1]", r"b'\xff'", "b''")


def test_a_disagreement_names_the_output_and_its_first_wrong_element():
    expected, got = [None, np.zeros((2, 2))], [None, np.array([[0.0, 0.0], [3.0, 4.0]])]
    with pytest.raises(Violation) as raised:
        require_agreement("devices", expected, got, rounding_of_sum(1), device="GPU")
    assert str(raised.value) == "devices: output=1, place=[1, 0], expected=0.0, got=3.0, device=GPU"


def test_handles_and_empty_outputs_do_not_count_as_agreement():
    outputs = [None, np.zeros((0, 3))]
    with pytest.raises(NotTested, match="no output with elements"):
        require_agreement("repeats", outputs, outputs, rounding_of_sum(1))
