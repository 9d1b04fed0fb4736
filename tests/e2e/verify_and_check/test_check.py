"""`check` as a step: when it runs, and the keys that steer it."""

import pytest

from support import corpus, prebuilt
from support.checkpoint import Checkpoint
from support.project import Project
from support.toolbox import NEW, OLD

pytestmark = [pytest.mark.tensorflow, pytest.mark.xdist_group("check")]

GRADIENT = """\
import tensorflow as tf

import scale


@tf.RegisterGradient("Scale")
def _gradient(op, upstream):
    return scale.scale(upstream)
"""
CHECKED = "ops.Scale.check=true"
COUNTS_CALLS = "int val() { static int calls; return ++calls; }"
SLOPE = """
import tensorflow as tf
x = tf.constant(1.0)
with tf.GradientTape() as tape:
    tape.watch(x)
    y = scale.scale(x)
print(float(tape.gradient(y, x)))
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("check"))
    prebuilt.declare(project, keys='gradient = "scale_gradient.py"\n')
    project.write("scale_gradient.py", GRADIENT)
    with Checkpoint(project, project.opbuild("check")) as checkpoint:
        yield checkpoint


@pytest.fixture
def project(built):
    return built.restore()


def add_keys(project, text):
    project.edit("opbuild.toml", "[ops.Scale]\n", f"[ops.Scale]\n{text}\n")


def test_it_is_cached_with_the_checks_that_ran(project, built):
    first, second = built.result, project.opbuild("check", "Scale")
    assert (first.states["check:Scale"], second.states["check:Scale"]) == ("ran", "fresh")
    everything = ["concurrency", "edges", "gradient", "graph", "inputs", "leaks", "outputs"]
    everything += ["repeats", "shapes", "threads"]
    assert "not checked: values (it has no reference function)" in second.stderr
    assert corpus.checked_by_op(first) == corpus.checked_by_op(second) == {"Scale": everything}


def test_all_and_op_test_run_it_only_when_the_table_asks(project):
    assert "check:Scale" not in project.opbuild("all").states
    add_keys(project, "check = true")
    assert "check:Scale" in project.opbuild("all").states
    assert "check:Scale" in project.opbuild("op", "Scale", "--test").states
    assert "check:Scale" not in project.opbuild("op", "Scale").states


def test_an_edit_to_a_file_that_the_gradient_imports_runs_it_again(project):
    project.write("factor.py", "FACTOR = 2")
    project.edit("scale_gradient.py", "import scale", "from factor import FACTOR")
    project.edit("scale_gradient.py", "scale.scale(upstream)", "FACTOR * upstream")
    project.opbuild("check")
    project.write("factor.py", "FACTOR = 2.5")
    assert project.opbuild("check", status=3).codes() == ["gradient-wrong"]


@pytest.mark.full
def test_what_a_gradient_imports_or_reads_in_its_function_is_an_input(project):
    body = "import lazy; return lazy.factor() * upstream"
    project.edit("scale_gradient.py", "return scale.scale(upstream)", body)
    read = "float(open(os.path.dirname(__file__) + '/factor.txt').read())"
    code = f"import os\ndef factor():\n    return {read} * float(os.getenv('MORE', 1))\n"
    project.write_all({"site/lazy.py": code, "site/factor.txt": "2"})
    project.env["PYTHONPATH"] = str(project.root / "site")
    project.opbuild("check")
    assert project.opbuild("check").states["check:Scale"] == "fresh"
    assert project.opbuild("check", status=3, env={"MORE": "3"}).codes() == ["gradient-wrong"]
    project.write("site/factor.txt", "3")
    assert project.opbuild("check", status=3).codes() == ["gradient-wrong"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("read", "is_seen"),
    [
        ("[open(name).read() for name in glob.glob('cases/*.txt')]", True),
        ("[tf.io.read_file(name).numpy() for name in ('cases/a.txt', 'b.txt')]", False),
        pytest.param("[tf.io.gfile.GFile('b.txt').read()]", False, marks=pytest.mark.full),
        pytest.param("[*tf.data.TextLineDataset('b.txt')]", False, marks=pytest.mark.full),
    ],
)
def test_a_change_to_what_examples_read_is_not_missed(project, read, is_seen):
    code = f"import glob, tensorflow as tf\ndef examples():\n    texts = {read}\n"
    code += "    return {'Scale': [{'x': float(text)} for text in texts]}\n"
    project.write_all({"examples.py": code, "cases/a.txt": "1", "b.txt": "1"})
    add_keys(project, 'examples = "examples.py"')
    project.opbuild("check")
    assert ("runs every time" in project.opbuild("status", "--set", CHECKED).stderr) != is_seen
    project.write("cases/new.txt" if is_seen else "b.txt", "no number")
    assert "no number" in project.opbuild("check", status=2).stderr


@pytest.mark.full
def test_it_works_in_a_folder_with_a_colon_in_its_name(tmp_path):
    project = Project(tmp_path, "a:b")
    prebuilt.declare(project, keys='gradient = "g.py"\ntest = ["python", "-c", "import scale"]\n')
    project.write("g.py", GRADIENT)
    result = project.opbuild("all", "--set", CHECKED)
    assert "gradient" in corpus.checked_by_op(result)["Scale"]


@pytest.mark.full
def test_check_ignore_silences_one_kind_for_one_op(project):
    project.write("val.c", COUNTS_CALLS)
    add_keys(project, 'check_ignore = ["Scale:call-crash", "Scales:result-differs"]')
    result = project.opbuild("check", status=3)
    assert result.codes() == ["result-differs"]
    assert "Did you mean Scale?" in result.finding("config-invalid")
    project.edit("opbuild.toml", "Scales:", "Scale:")
    assert project.opbuild("check").document["findings"] == []


def test_a_wrong_key_is_refused(project):
    add_keys(project, 'examples = "absent.py"')
    assert "there is no file" in project.opbuild("check", status=2).finding("config-invalid")


@pytest.mark.full
@pytest.mark.parametrize(
    ("returned", "words"),
    [
        ('{"Scale": [{"z": 1}]}', "example 1 of Scale: the op has no input or attribute 'z'"),
        ('{"Scales": []}', "the library has no op 'Scales'"),
        ("1 / 0", "ZeroDivisionError"),
    ],
)
def test_examples_that_cannot_be_used_are_named(project, returned, words):
    add_keys(project, 'examples = "examples.py"')
    project.write("examples.py", f"def examples():\n    return {returned}")
    assert words in project.opbuild("check", status=2).finding("config-invalid")


def test_examples_cure_an_unchecked_op_and_one_that_raises_is_a_finding(project):
    source = (corpus.FOLDER / "faulty.cc").read_text().partition("// op-unchecked")[2]
    project.write("password.cc", f'#include "{corpus.FOLDER}/corpus.h"\n//{source}')
    project.configure(OLD, '[ops.Password]\nsources = ["password.cc"]\n')
    result = project.opbuild("check")
    assert "`examples` in [ops.Password]" in result.finding("op-unchecked")
    assert corpus.checked_by_op(result) == {"Password": []}

    given = ("--set", "ops.Password.examples=examples.py")
    project.write("word.txt", "sesame")
    example = '{"word": open("word.txt").read()}'
    project.write("examples.py", f'def examples():\n    return {{"Password": [{example}]}}')
    result = project.opbuild("check", *given)
    assert result.document["findings"] == []
    assert "edges" in corpus.checked_by_op(result)["Password"]

    project.write("word.txt", "open")
    result = project.opbuild("check", *given, status=3)
    assert "rejects one of its examples: access denied" in result.finding("call-failed")
    script = result.document["findings"][0]["script"]
    assert "access denied" in project.plain("run", "python", script).stderr


def test_a_reference_is_compared_and_an_edit_to_it_runs_the_check_again(project):
    add_keys(project, 'reference = "reference.py"')
    project.write("reference.py", "def scale(x):\n    return x.numpy() * 2\n")
    assert "values" in corpus.checked_by_op(project.opbuild("check"))["Scale"]
    assert project.opbuild("check").states["check:Scale"] == "fresh"
    project.edit("reference.py", "* 2", "* 2.001")
    assert "but the reference gives" in project.opbuild("check", status=3).finding("value-wrong")


@pytest.mark.full
@pytest.mark.parametrize(
    ("text", "status", "code", "words"),
    [
        ("def scale(y): return y", 0, "op-unchecked", "unexpected keyword argument 'x'"),
        ("import os\ndef scale(x): os._exit(1)", 0, "op-unchecked", "It ended the process."),
        ("def scale(x): return x * 2, x", 3, "value-wrong", "the reference returns 2"),
        ("def scale(x): x * 2", 3, "value-wrong", "the reference returns 0"),
        ("def Scale(x): return x * 2", 2, "config-invalid", "no function with an op's name: scale"),
        ("from scale import scale", 2, "config-invalid", "no function with an op's name"),
        ("def scale(x) x", 2, "config-invalid", "SyntaxError"),
    ],
)
def test_a_mistake_in_a_reference_is_named(project, text, status, code, words):
    add_keys(project, 'reference = "reference.py"')
    project.write("reference.py", text)
    result = project.opbuild("check", status=status)
    assert words in result.finding(code)
    assert ("values" in corpus.checked_by_op(result)["Scale"]) == (code == "value-wrong")


LOCKED_TABLE = """
REGISTER_OP("OpenWithKey").Input("key: string").Output("table: resource").SetShapeFn(ScalarShape);
KERNEL(OpenWithKey) {
  REQUIRE(Rank(c, 0) == 0 && Flat<tstring>(c, 0)(0) == "sesame", "access denied");
  Open<Table>(c, UniqueName(c->op_kernel()), [](Table&) {});
}
REGISTER_OP("Put").Input("table: resource").Input("keys: int64").Input("values: float")
    .SetShapeFn(NoOutputs);
KERNEL(Put) { Insert(c); }
REGISTER_OP("Get").Input("table: resource").Input("keys: int64").Output("values: float")
    .SetShapeFn(UnchangedShape);
KERNEL(Get) { Find(c); }
REGISTER_OP("AddTo").Input("variable: resource").Input("x: float").Output("y: float")
    .SetShapeFn(LikeSecondInput);
KERNEL(AddTo) { UpdateVariable(c, [](float old, float x, float& y) { y = old + x; }); }
"""
EXAMPLES_WITH_HANDLES = """
import tensorflow as tf

import tables


def examples():
    table = tables.open_with_key("sesame")
    tables.put(table, [7, 8], [0.5, 1.5])
    first, second = tf.Variable([1.0, 2.0]), tf.Variable([5.0, 6.0])
    return {
        "OpenWithKey": [{"key": "sesame"}],
        "Put": [{"table": table, "keys": [1], "values": [2.0]}],
        "Get": [{"table": table, "keys": [8, 9]}],
        "AddTo": [{"variable": variable, "x": [3.0, 4.0]} for variable in (first, second.handle)],
    }
"""


@pytest.mark.full
@pytest.mark.parametrize("release", [OLD, NEW], ids=str)
def test_examples_may_make_handles_by_calling_ops(tmp_path, release):
    project = Project(tmp_path)
    project.write("tables.cc", f'#include "{corpus.FOLDER}/training.h"\n{LOCKED_TABLE}')
    project.write("examples.py", EXAMPLES_WITH_HANDLES)
    project.configure(release, '[ops.Tables]\nsources = ["tables.cc"]\n')
    assert "`examples`" in project.opbuild("check").finding("op-unchecked", "Get")

    result = project.opbuild("check", "--set", "ops.Tables.examples=examples.py", status=3)
    (finding,) = result.document["findings"]
    assert (finding["op"], finding["code"]) == ("Get", "shape-wrong")
    assert "Put(table=made_0[0], keys=tf.constant([7, 8], tf.int64)" in finding["message"]
    corpus.run_script(project, finding)


def test_a_gradient_file_that_cannot_be_imported_is_named(project):
    project.write("scale_gradient.py", "import absent")
    text = project.opbuild("check", status=3).finding("gradient-wrong")
    assert "No module named 'absent'" in text


@pytest.mark.parametrize("imports", ["scale", "scale_gradient, scale", "scale, scale_gradient"])
def test_the_gradient_is_registered_once_in_any_order(project, imports):
    assert project.evaluate(f"import {imports}{SLOPE}") == "2.0"


def test_a_gradient_in_a_package_is_registered_once_from_any_folder(project):
    project.write_all({"mypkg/__init__.py": "", "mypkg/grad.py": "from . import a\n" + GRADIENT})
    project.write("mypkg/a.py", "")
    project.edit("opbuild.toml", "scale_gradient.py", "mypkg/grad.py")
    project.opbuild("all")
    assert project.evaluate(f"import scale, mypkg.grad{SLOPE}", cwd=project.root / "build") == "2.0"


def test_a_built_in_op_is_checked(project):
    project.configure(OLD, "[ops.Softsign]\nbuiltin = true\n")
    assert "gradient" in corpus.checked_by_op(project.opbuild("check"))["Softsign"]
