"""The names of the Python functions that call an op."""

import pytest

from opbuild.tf import naming


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("IntMatMul", "int_mat_mul"),
        ("Conv3DV2", "conv3dv2"),
        ("HTTPServerX", "http_server_x"),
        ("Foo_Bar", "foo__bar"),
        ("_Hidden", "__hidden"),
        ("IO>ReadX", "io_read_x"),
        ("Addons>FooBar", "addons_foo_bar"),
    ],
)
def test_a_function_is_named_after_its_op_in_snake_case(op, function):
    assert naming.function_name(op) == function
