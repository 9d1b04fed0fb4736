import numpy as np
import pytest

from opbuild.probe.checker.inputs.search import Search, Stage
from support.fake_ops import FakeSubject, check, fake_op, hang, require, shapes_of, with_rank


def search(op, tries=100, crashes=None):
    on_crash = pytest.fail if crashes is None else crashes.append
    return Search(FakeSubject(op), op.signature, op.scenario(), on_crash).run(tries)


def found(op, tries=100):
    result = search(op, tries)
    assert result.scenario, result.outcome
    return result.scenario.call


def test_the_shape_function_gives_each_inputs_rank_before_the_first_call():
    def shapes(image, sizes, scale):
        with_rank(image, 4)
        with_rank(sizes, 1)
        with_rank(scale, 0)

    @fake_op("image: float32, sizes: int32, scale: float32 -> y: float32", shapes)
    def resize(image):
        return image

    assert [each.rank for each in found(resize, tries=1).tensors] == [4, 1, 0]


def test_the_kernels_messages_give_the_ranks_if_there_is_no_shape_function():
    @fake_op("image: float32, bias: float32, scale: float32 -> y: float32")
    def shift(image, bias, scale):
        require(image.ndim == 5, "image must be 5-D")
        require(bias.ndim == 1, "bias must be a vector")
        require(scale.ndim == 0, "scale must be a scalar")
        return image

    assert [each.rank for each in found(shift, tries=10).tensors] == [5, 1, 0]


def test_a_size_is_taken_from_the_message():
    @fake_op()
    def pose(x):
        require(x.ndim == 3, f"x must have rank 3, got {x.ndim}")
        require(x.shape[1] == 17, f"dimension 1 of x must be 17, got {x.shape[1]}")
        require(x.shape[2] == 39, f"x must have 39 channels, got {x.shape[2]}")
        return x

    assert shapes_of(found(pose))[0][1:] == (17, 39)


def test_a_string_attribute_is_taken_from_the_message():
    @fake_op(mode=bytes)
    def pad(x, mode):
        require(mode in (b"REFLECT", b"WRAP"), f"mode must be REFLECT or WRAP, not {mode}")
        return x

    assert found(pad).attributes["mode"] in (b"REFLECT", b"WRAP")


def test_shapes_that_are_made_of_two_int_attributes_are_found():
    @fake_op("x: float32, weights: float32, bias: float32 -> y: float32", heads=3, depth=5)
    def attend(x, weights, bias, heads, depth):
        require(heads > 2 and depth > 4, "too small a model")
        require(x.ndim == 2 and x.shape[1] == heads * depth, "x has the wrong shape")
        require(weights.shape == (heads, depth), "weights has the wrong shape")
        require(bias.shape == (heads + depth,), "bias has the wrong shape")
        return x

    assert shapes_of(found(attend, tries=300)) == [(2, 15), (3, 5), (8,)]


def test_row_splits_are_found():
    @fake_op("x: float32, splits: int64 -> y: float32")
    def ragged_sum(x, splits):
        require(splits.ndim == 1, "splits must be a vector")
        require(splits[0] == 0 and splits[-1] == len(x), "splits do not cover the rows")
        return x

    call = found(ragged_sum)
    assert call.tensors[1].elements == [0, call.tensors[0].shape[0]]


def test_a_call_with_elements_in_its_output_is_preferred_to_the_first_valid_one():
    @fake_op("count: int32 -> y: float32")
    def tail(count):
        return np.zeros(max(0, count.flat[0] - 1))

    assert found(tail).tensors[0].values[0] > 1


def test_an_op_whose_output_is_always_empty_still_has_a_valid_call():
    @fake_op()
    def nothing(x):
        return np.zeros(0)

    assert found(nothing, tries=10) == nothing.scenario().call


def test_the_quoted_error_is_the_obstacle_and_not_a_check_that_was_passed():
    @fake_op("x: float32, key: string -> y: float32", lambda x, key: with_rank(key, 0), level=1)
    def decrypt(x, key, level):
        require(x.ndim == 1, "x must be a vector")
        require(level == 1, "level is not supported")
        require(key.item() == b"open sesame", "the checksum is wrong")

    result = search(decrypt, tries=80)
    assert result.scenario is None
    assert result.outcome == (Stage.KERNEL_REFUSED, "the checksum is wrong")
    assert shapes_of(result.furthest.call)[1] == ()


def test_the_search_reports_a_crash_and_follows_its_last_words():
    @fake_op()
    def unchecked_rank(x):
        check(x.ndim == 4, f"shape.cc:45] Check failed: NDIMS == dims() (4 vs. {x.ndim})")
        return x

    crashes = []
    assert search(unchecked_rank, crashes=crashes).scenario.call.tensors[0].rank == 4
    assert len(crashes) == 1


def test_what_a_silent_crash_printed_earlier_is_neither_a_hint_nor_the_error():
    shapes = []

    @fake_op()
    def chatty(x):
        shapes.append(x.shape)
        check(False, "debug: x has shape [777]")

    result = search(chatty, tries=2500, crashes=[])
    assert result.outcome == (Stage.CRASHED, "")
    assert 1 < len(shapes) < 30
    assert not any(777 in shape for shape in shapes)


def test_the_search_gives_up_after_two_hangs():
    @fake_op()
    def endless(x):
        hang()

    crashes = []
    assert search(endless, crashes=crashes).scenario is None
    assert [crash.is_timeout for crash in crashes] == [True, True]


def test_two_searches_make_the_same_calls_and_never_repeat_one():
    @fake_op("x: float32 -> y: float32")
    def never(x):
        require(False, "no")

    subjects = FakeSubject(never), FakeSubject(never)
    for subject in subjects:
        Search(subject, never.signature, never.scenario(), pytest.fail).run(40)
    assert subjects[0].history == subjects[1].history
    assert len(set(map(repr, subjects[0].history))) == 40
