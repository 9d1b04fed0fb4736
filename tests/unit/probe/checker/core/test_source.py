import ast
from types import SimpleNamespace

import numpy as np
import pytest

from opbuild.probe.checker.core import source
from opbuild.probe.checker.core.scenario import Call, DType, Handle, Scenario
from support.fake_ops import call, tensor

AWKWARD = [
    b"it's \"quoted\" '''",
    b"two\nlines\r\\",
    b"'); raise SystemExit('",
    b"{braces} %s # comment",
    b"\x00\xff\xc3\xa9",
]
FAKE_TF = SimpleNamespace(
    constant=lambda values, dtype: np.array(values, dtype),
    zeros=np.zeros,
    float32="float32",
    string=object,
)


def evaluated(text, **names):
    return eval(text, {"tf": FAKE_TF, "np": np, **names})


@pytest.mark.parametrize("value", [AWKWARD, ["caf\xe9 \u2028 \udcff '\n"]], ids=["bytes", "str"])
def test_awkward_text_stays_text_on_one_ascii_line(value):
    text = source.literal(value)
    assert text.isascii() and text.isprintable()
    assert ast.literal_eval(text) == value


def test_awkward_text_in_inputs_and_attributes_reaches_the_op_unchanged():
    words = tensor("words", (len(AWKWARD),), "string", tuple(AWKWARD))
    text = source.calls_text(Scenario(call(words, separator=AWKWARD[2])))
    given = evaluated(text, Op=dict)
    assert (given["words"].tolist(), given["separator"]) == (AWKWARD, AWKWARD[2])
    assert evaluated(source.array_text(words), array=lambda values, *_: values) == AWKWARD


def test_numbers_that_have_no_literal_are_still_python():
    numbers = [float("nan"), float("-inf"), complex(float("inf"), 1), -0.0, 2**63 - 1]
    assert repr(evaluated(source.literal(numbers))) == repr(numbers)


@pytest.mark.parametrize("shape", [(), (2, 0), (2, 2), (1031, 7)])
def test_a_tensor_of_any_size_is_a_short_expression_for_the_same_elements(shape):
    given = tensor("x", shape, elements=(0.5, 1.5, 2.5))
    text = source.constant_text(given)
    assert len(text) < 80
    assert evaluated(text).shape == shape
    assert evaluated(text).ravel().tolist() == given.elements


def test_arguments_are_written_as_tensorflows_wrapper_takes_them():
    arguments = {"in": 1, "print": True, "out_type": DType("int64"), "shape": None}
    expected = ["in_=1", "print_=True", "out_type=tf.int64", "shape=None"]
    assert source.assignments(arguments, source.constant_text) == expected


def test_an_empty_list_input_is_still_passed():
    empty = call()._replace(lists=frozenset({"xs"}))
    assert evaluated(source.calls_text(Scenario(empty)), Op=dict) == {"xs": []}


def test_earlier_calls_come_first_and_pass_on_their_handles():
    table = (Handle("table", 0, 1),)
    earlier = (Call("Open", (), {"size": 3}), Call("Clear", (), {}, handles=table))
    assert source.calls_text(Scenario(call()._replace(handles=table), earlier)).splitlines() == [
        "made_0 = tf.nest.flatten(Open(size=3))",
        "made_1 = tf.nest.flatten(Clear(table=made_0[1]))",
        "Op(",
        "    table=made_0[1],",
        ")",
    ]
