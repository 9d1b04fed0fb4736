import ast
from pathlib import Path
from types import SimpleNamespace

from opbuild.diagnose import clashes
from opbuild.tf.graph import Route
from opbuild.tf.ownership import ShadowedSource, TreeOp
from support.facts import error, kernel, loaded, op, warning


def in_the_wheel(**route):
    route = Route(SimpleNamespace(path="core/BUILD"), **route)
    return clashes.in_the_wheel(ShadowedSource(TreeOp("Lib"), "core/My_Op.cu.cc", route))


def test_a_source_in_the_wheel_is_an_error_only_if_the_route_is_certain():
    doubtful = warning("op-shadowed", "core/BUILD ... core/My_Op.cu.cc", "move", library="Lib")
    assert in_the_wheel(certain=False) == doubtful
    rule = SimpleNamespace(label="//core:all", line=7)
    texts = ("My_Op.cu.cc ... //core:all (core/BUILD, line 7)", "user_ops/my_op/ ... remove")
    assert in_the_wheel(rule=rule) == error("op-shadowed", *texts, library="Lib")
    glob = SimpleNamespace(call=ast.parse("glob(['*.cc'])"))
    texts = ("core/BUILD ... glob(['*.cc'])", "user_ops/my_op/ ... opbuild doctor --fix")
    assert in_the_wheel(glob=glob) == error("op-shadowed", *texts)


def test_a_library_must_not_register_the_ops_of_one_that_it_links():
    mapped = (Path("libz.so"), Path("two.so"))
    libraries = {"One": loaded(op(), op("Shift"), mapped=mapped), "Two": loaded(op("Shift"))}
    files = {Path("two.so"): "Two"}
    expected = [error("op-duplicate", "One links Two", "Two's file in `libs`", library="One")]
    assert list(clashes.links(libraries, files, ["One"])) == expected
    assert list(clashes.links(libraries, files, ["Two"])) == expected
    assert list(clashes.links(libraries, files, ["Three"])) == []
    libraries["One"] = loaded(op(), mapped=mapped)
    assert list(clashes.links(libraries, files, ["One"])) == []


def between(one, two, involving=("One",)):
    return list(clashes.clashes({"One": one, "Two": two}, involving))


def test_two_libraries_must_not_define_one_op():
    scale = loaded(op(), kernels=())
    expected = [error("op-duplicate", "One and Two ... define Scale", "rename", library="Two")]
    assert between(scale, scale) == between(scale, scale, ["Two"]) == expected
    assert between(scale, scale, ["Three"]) == between(scale, loaded(op("Shift"))) == []


def test_a_library_may_add_a_kernel_to_anothers_op_but_not_repeat_one():
    gpu = loaded(kernels=(kernel(device="GPU"),))
    assert between(loaded(op()), gpu) == between(gpu, loaded(op())) == []
    both = loaded(kernels=(kernel(), kernel("Shift")))
    other = loaded(kernels=(kernel(), kernel("Shift", "GPU")))
    assert between(both, other) == [error("op-duplicate", "One and Two ... kernel for Scale")]
