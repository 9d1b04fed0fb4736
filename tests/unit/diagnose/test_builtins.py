from dataclasses import replace

import pytest

from opbuild.diagnose import builtins
from opbuild.model.facts import BuiltinOp, Builtins
from support.facts import error, kernel, op

WHOLE = BuiltinOp("My>Op", op("My>Op"), (), (kernel("My>Op"),), True, ())


def diagnose(*ops, missing=(), allows_gpu_only=False):
    return list(builtins.diagnose(Builtins(ops, missing), allows_gpu_only=allows_gpu_only))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"op": None, "kernels": ()}, error("op-missing", "My>Op", 'REGISTER_OP("My>Op")')),
        ({"op": None, "similar": ("A1", "B2")}, error("op-missing", "My>Op ... A1 and B2")),
        ({"kernels": ()}, error("kernel-missing", "My>Op", "tf_kernel_library")),
        ({"has_wrapper": False}, error("python-name", "My>Op", "tf_gen_op_wrapper_private_py")),
        ({"has_wrapper": False, "name": "Print"}, error("python-name", "Print", "reserved")),
    ],
)
def test_the_missing_part_of_an_op_is_named(changes, expected):
    assert diagnose(WHOLE, replace(WHOLE, **changes)) == [expected]


def test_a_gpu_kernel_alone_is_enough_only_where_that_is_allowed():
    gpu_only = replace(WHOLE, kernels=(kernel("My>Op", "GPU"),))
    assert diagnose(gpu_only) == [error("kernel-missing", "My>Op ... GPU")]
    assert diagnose(gpu_only, allows_gpu_only=True) == []


def test_a_missing_export_lists_the_names_that_exist():
    hidden = error("python-name", "export ... tf.mine ... tf.raw_ops.My_Op", "HIDDEN")
    assert diagnose(WHOLE, missing=["tf.mine"]) == [hidden]
    exported = replace(WHOLE, exported_as=("tf.a", "tf.b"))
    elsewhere = error("python-name", "tf.mine ... tf.a, tf.b ... My_Op", "tf.a ... tf.mine")
    assert diagnose(exported, missing=["tf.mine"]) == [elsewhere]


def test_a_missing_wrapper_explains_a_missing_export():
    findings = diagnose(WHOLE, replace(WHOLE, has_wrapper=False), missing=["tf.mine"])
    assert findings == [error("python-name", "wrapper")]
