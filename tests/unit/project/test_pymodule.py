"""The Python modules and type stubs that opbuild generates."""

import ast

import pytest

from opbuild.model.build_record import ShippedLibrary
from opbuild.model.facts import Argument, Attribute, Load, Op
from opbuild.project import pymodule
from opbuild.tf.reloadability import Build

OPS = [Op("ZeroOut"), Op("Addons>Scale")]
BUILD = Build("digest", ("2.5.3", 0), {"ZeroOut": "1"}, {}, 'it\'s "odd"\n')
SHIPPED = ShippedLibrary("A", "pkg.a", "2.5.3", 0, False, "pkg/lib/é.so", "pkg/g.py", ("ZeroOut",))
MODULES = {
    "plain": lambda: pymodule.module_text("../op.so", Load(), BUILD),
    "with gradients": lambda: pymodule.module_text(
        "../é.so", Load(ops=OPS), BUILD, "../g.py", "../x.so"
    ),
    "selector": lambda: pymodule.selector_text("ops", ["../build"]),
    "shipped": lambda: pymodule.shipped_text([SHIPPED], "my-ops"),
    "stub": lambda: pymodule.stub_text(OPS),
}


@pytest.mark.parametrize("kind", MODULES)
def test_a_module_is_signed_python_3_6_and_imports_nothing_of_opbuild(kind):
    text = MODULES[kind]()
    assert text == pymodule.signed(text.partition("\n")[2])
    tree = ast.parse(text, feature_version=(3, 6))
    compile(tree, kind, "exec")
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not ast.unparse(node).startswith(("from .", "from opbuild", "import opbuild"))


def test_a_shipped_module_finds_its_files_from_its_own_folder():
    text = pymodule.shipped_text([SHIPPED], "my-ops")
    (build,) = ast.literal_eval(text.partition("\n_BUILDS = ")[2].partition("\n_load_shipped")[0])
    assert (build["library"], build["gradient"]) == ("lib/é.so", "g.py")
    assert build["names"] == ["zero_out", "ZeroOut"]


def test_a_stub_has_inputs_then_required_and_then_optional_attributes():
    attributes = (
        Attribute("rate", "float", has_default=True),
        Attribute("T", "type", inferred=True),
        Attribute("sizes", "list(int)"),
    )
    outputs = (Argument("one", "T"), Argument("many", "N * T"))
    stub = pymodule.stub_text([Op("ZeroOut", (Argument("in", "T"),), outputs, attributes)])
    rest = "in_: Any, sizes: Sequence[int], rate: float = ..., name: Optional[str] = ...)"
    rest += " -> Tuple[tf.Tensor, Sequence[tf.Tensor]]: ..."
    assert stub.splitlines()[-2:] == [f"def zero_out({rest}", f"def ZeroOut(*, {rest}"]


def docstrings(op):
    functions = ast.parse(pymodule.stub_text([op]).encode()).body[-2:]
    return [ast.get_docstring(function) for function in functions]


def test_a_stub_has_the_documentation_of_the_op_and_of_its_parameters():
    attributes = (
        Attribute("T", "type", inferred=True, description="Not a parameter."),
        Attribute("rate", "float", description="How fast,\nin hertz."),
    )
    inputs = (Argument("in", "T", "The signal."), Argument("bare", "T"))
    outputs = (Argument("out", "T", "The result."),)
    op = Op("Filter", inputs, outputs, attributes, description="Filters.\n\nAt length.")
    expected = (
        "Filters.\n\nAt length.\n\nArgs:\n    in_: The signal.\n    rate: How fast,\n"
        "        in hertz.\n\nReturns:\n    out: The result."
    )
    assert docstrings(op) == [expected, expected]


@pytest.mark.parametrize(
    "text",
    ['Ends with "', '"""\nimport os\n"""', "C:\\new\\N{x}\\", "a\0b\rc\x0cd\u2028e", "π ≈ 3"],
)
def test_any_documentation_stays_text(text):
    assert docstrings(Op("Odd", description=text)) == [text, text]


def test_a_selector_searches_a_variant_that_has_a_profiles_name():
    assert "'profiling'" in pymodule.selector_text("ops", ["../build"])
    assert "'profiling'" not in pymodule.selector_text("ops", ["../build"], ["profiling"])
