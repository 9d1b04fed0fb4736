from dataclasses import replace

import pytest

from opbuild.diagnose import names
from opbuild.model.facts import Attribute, Raised
from support.facts import Words, error, loaded, op, warning

LIST = Attribute("sizes", "list(int)")


def check(*ops, **changes):
    return list(names.check(loaded(*ops, **changes)))


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (op("Async"), "Async ... `async`"),
        (op(inputs=["name"]), "Scale's `name`"),
        (op("Scale", Attribute("await", "int")), "Scale's `await`"),
        (op(inputs=["lambda"]), None),
        (op("Scale", Attribute("name", "type", inferred=True)), None),
    ],
)
def test_invalid_wrappers_are_traced_to_the_name_that_causes_them(bad, cause):
    (finding,) = check(bad, op("Fine"), wrappers=(), wrapper_error=Raised("SyntaxError", "bad"))
    assert finding == error("python-name", cause, "name" if cause else "", "SyntaxError: bad")
    assert (":" in finding.message) == bool(cause)
    assert "Fine" not in finding.message


def test_triple_quotes_in_an_ops_documentation_are_named():
    bad = replace(op("Bad"), description='Doubles """x""".')
    (finding,) = check(bad, op("Fine"), wrappers=(), wrapper_error=Raised("SyntaxError", "bad"))
    assert finding == error("python-name", "documentation of Bad has triple quotes", ".Doc()")


def test_each_op_needs_a_python_function_of_its_own():
    shared = error("python-name", "MyOp and My>Op ... my_op()", "Rename")
    assert check(op("MyOp"), op("My>Op"), op("Fine")) == [shared]
    reserved, other = check(op("Scale"), op("Print"), wrappers=())
    assert reserved == error("python-name", "Print ... `print` ... reserved", "Rename")
    assert other.message == Words("Scale.")


@pytest.mark.parametrize("name", ["isinstance", "len", "list", "tuple"])
def test_a_parameter_must_not_hide_a_builtin_that_a_list_needs(name):
    for attribute in (LIST, Attribute("N", "int", inferred=True)):
        expected = warning("python-name", f"Scale ... `{name}`", "Rename")
        assert check(op("Scale", Attribute("a", "bool"), attribute, inputs=[name])) == [expected]
    no_list = (Attribute("n", "int"), Attribute("T", "type", inferred=True))
    assert check(op("Scale", *no_list, inputs=[name]), op("Shift", LIST)) == []
