"""A shape function that fails on made-up inputs costs no other op its warning."""

import pytest

from support import ops
from support.toolbox import OLD

pytestmark = pytest.mark.tensorflow

# Ops are tried in the order of their names. None stands for no shape function.
SHAPE_FUNCTIONS = {
    "AFirst": None,
    "BCrashes": "std::abort();",
    "CExits": "_exit(0);",
    "D": None,
    "EHangs": "for (;;) pause();",
    "F": None,
    "GWorks": "return SameShape(c);",
    "HCrashes": "std::abort();",
}


def test_ops_after_a_shape_function_that_crashes_or_hangs_are_still_tried(project):
    source = "#include <unistd.h>\n" + ops.PRELUDE + ops.kernel_class()
    for name, body in SHAPE_FUNCTIONS.items():
        spec = '.Input("x: float").Output("y: float")'
        if body:
            spec += f".SetShapeFn([](shape_inference::InferenceContext* c) -> Status {{ {body} }})"
        source += ops.definition(name, spec, shape=False) + ops.kernel(name)
    project.write("op.cc", source)
    project.configure(OLD, '[build]\ncopts = ["-O0"]\n[ops.Lib]\nsources = ["op.cc"]')

    findings = project.opbuild("op", "Lib").document["findings"]

    shapeless = [each["message"] for each in findings if each["code"] == "shape-unknown"]
    assert [message.partition("'")[0] for message in shapeless] == ["AFirst", "D", "F"]
