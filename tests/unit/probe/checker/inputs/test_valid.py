import numpy as np
import pytest

from opbuild.probe.checker.inputs.valid import InputFinder, usual_attributes
from support.fake_ops import FakeSubject, fake_op, require, shapes_of, with_rank


def finder(op, *others):
    subject = FakeSubject(op, *others)
    return InputFinder(subject, op.signature.name, subject.signatures, pytest.fail)


def valid_input(op, example=None):
    valid, failure = finder(op).find(op.overload, example)
    assert failure is None
    return valid


@fake_op("x: T, weights: T -> y: T", T=("float32", "int32"))
def dense(x, weights):
    require(x.ndim == weights.ndim == 2, "the inputs must be matrices")
    require(x.shape[1] == weights.shape[0], "the sizes do not match")
    return x @ weights


def test_the_typical_call_has_distinct_sizes_and_knows_its_batch():
    valid = valid_input(dense)
    (rows, inner), (same, columns) = shapes_of(valid.typical.call)
    assert inner == same and len({rows, inner, columns}) == 3
    assert valid.batch == [0]


def test_the_next_dtype_gets_the_same_shapes():
    search = finder(dense)
    first, second = (search.find(each, None)[0] for each in dense.signature.overloads(["CPU"]))
    assert [each.dtype for each in second.typical.call.tensors] == ["int32", "int32"]
    assert shapes_of(second.typical.call) == shapes_of(first.typical.call)
    assert (second.groups, second.batch) == (first.groups, first.batch)


def test_an_op_that_is_the_identity_at_rank_2_is_checked_at_a_higher_rank():
    @fake_op()
    def flip_space(x):
        require(x.ndim >= 2, "x must be [batch, space..., channels]")
        return np.flip(x, tuple(range(1, x.ndim - 1)))

    valid = valid_input(flip_space)
    assert valid.typical.call.tensors[0].rank == 3
    assert sorted(each.call.tensors[0].rank for each in valid.others) == [2, 4]


def test_a_higher_rank_is_found_even_if_an_attribute_must_change_with_it():
    @fake_op(space_axes=0)
    def blur(x, space_axes):
        require(x.ndim == space_axes + 2, f"space_axes must be {x.ndim - 2}")
        return x / 2**space_axes

    call = valid_input(blur).typical.call
    assert (call.tensors[0].rank, call.attributes) == (3, {"space_axes": 1})


def test_a_guessed_count_is_raised_above_1_but_a_default_of_1_is_kept():
    @fake_op(copies=int, stride=1)
    def repeat(x, copies):
        return np.repeat(x, copies)

    valid = valid_input(repeat)
    assert valid.typical.call.attributes == {"copies": 2, "stride": 1}
    assert usual_attributes(repeat.signature, [valid]) == {"copies": 2, "stride": 1}


def test_the_typical_call_is_not_resized_until_its_output_is_empty():
    @fake_op()
    def pairs_only(x):
        return -x if len(x) == 2 else x[:0]

    assert shapes_of(valid_input(pairs_only).typical.call)[0][0] == 2


@fake_op("key: string -> y: int32")
def unlock(key):
    require(key.size and key.flat[0] == b"open sesame", "the checksum is wrong")
    return 1


def test_an_op_without_a_valid_input_is_left_with_its_own_error(short_search):
    valid, failure = finder(unlock).find(unlock.overload, None)
    assert (valid, failure.error, failure.kernel_accepts) == (None, "the checksum is wrong", None)


def test_an_example_supplies_the_input_that_no_search_could_find():
    example = unlock.scenario()
    example = example.with_call(example.call.changed([0], values=(b"open sesame",)))
    assert valid_input(unlock, example).typical.call.tensors[0].values == (b"open sesame",)


def test_a_call_that_only_the_shape_function_rejects_is_kept_as_evidence(short_search):
    @fake_op(shapes=lambda x: with_rank(x, 2))
    def contradictory(x):
        require(x.ndim == 1, "x must be a vector")
        return x

    valid, failure = finder(contradictory).find(contradictory.overload, None)
    assert valid is None
    assert failure.kernel_accepts.call.tensors[0].rank == 1


def test_an_op_whose_handle_nothing_makes_says_so():
    @fake_op("reader: resource -> line: string")
    def read_line(reader):
        return b""

    _, failure = finder(read_line, dense).find(read_line.overload, None)
    assert failure.error == "No op of the library makes a handle for reader."


def test_the_calls_that_make_a_handle_are_converted_to_each_dtype():
    @fake_op("x: T -> box: variant", T=("float32", "float64"))
    def box(x):
        return x

    @fake_op("box: variant -> x: T", T=("float32", "float64"))
    def unbox(box, T):
        require(box.dtype == T, "the box holds another dtype")
        return box

    search = finder(unbox, box)
    found = [search.find(each, None)[0] for each in unbox.signature.overloads(["CPU"])]
    assert [each.typical.earlier[0].tensors[0].dtype for each in found] == ["float32", "float64"]
