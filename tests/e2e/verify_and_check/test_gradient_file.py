"""`gradient:NAME`: a gradient file must import, and may register only the names of ops."""

import pytest

from support import ops, prebuilt, two_tensorflows
from support.checkpoint import Checkpoint
from support.project import Project
from support.toolbox import OLD

pytestmark = [pytest.mark.tensorflow, pytest.mark.xdist_group("gradient-file")]

STEP = "gradient:Scale"
GRADIENT = two_tensorflows.GRADIENT.format(module="scale")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("gradient-file"))
    prebuilt.declare(project, keys='gradient = "g.py"\n')
    project.write("g.py", GRADIENT)
    with Checkpoint(project, project.opbuild("all")) as checkpoint:
        yield checkpoint


@pytest.fixture
def project(built):
    return built.restore()


def append(project, name, text):
    project.write(name, (project.root / name).read_text() + text)


def add_backward_library(project):
    project.write("backward.cc", ops.scale_op("Backward"))
    append(project, "opbuild.toml", '[ops.Backward]\nsources = ["backward.cc"]\n')


def error_detail(result):
    (error,) = [each for each in result.document["findings"] if each["severity"] == "error"]
    assert error["code"] == "gradient-wrong"
    return error["message"]


def test_a_syntax_error_fails_all_and_no_import_is_advised(project, built):
    assert built.result.document["libraries"][0]["module"] == "scale"
    append(project, "g.py", "def broken(:\n")
    result = project.opbuild("all", status=3)
    assert 'g.py", line 9' in error_detail(result)
    assert error_detail(result).count("File ") == 1
    assert result.document["libraries"][0]["module"] is None
    assert "import scale" not in result.stderr


def test_a_kernel_edit_costs_no_import_and_the_edit_loop_has_none(project, built):
    assert built.result.states[STEP] == "ran"
    project.write("val.c", "int val() { return 3; }")
    assert STEP not in project.opbuild("op").states
    assert project.opbuild("op", "--test").states[STEP] == "fresh"


@pytest.mark.full
def test_a_misspelt_name_fails_and_each_fix_works(project):
    project.edit("g.py", '"Scale"', '"Scael"')
    append(project, "g.py", 'tf.no_gradient("Guided")\n')
    result = project.opbuild("all", status=3)
    assert "Did you mean Scale?" in result.finding("gradient-wrong", "Scael")
    assert '"Guided:gradient-wrong"' in result.finding("gradient-wrong", "Guided")
    project.edit("g.py", '"Scael"', '"Scale"')
    append(project, "opbuild.toml", 'check_ignore = ["Guided:gradient-wrong"]\n')
    assert project.opbuild("all").document["findings"] == []
    project.edit("opbuild.toml", '"Guided:gradient-wrong"', "")
    assert project.opbuild("all", status=3).codes() == ["gradient-wrong"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("tf.RegisterGradient('Scale')(print)", "line 9, in <module>"),
        ("raise SystemExit", "SystemExit"),
        ("import os; os._exit(0)", "exited with status 0"),
    ],
)
def test_any_end_of_the_import_is_reported(project, line, expected):
    append(project, "g.py", f"{line}\n")
    detail = error_detail(project.opbuild("all", status=3))
    assert expected in detail
    assert detail.count("File ") <= 1


@pytest.mark.full
def test_what_the_import_reads_is_an_input(project):
    project.write_all({"names.py": "NAME = open('name.txt').read()", "name.txt": "Scale"})
    project.edit("g.py", '"Scale"', "__import__('names').NAME")
    project.opbuild("all")
    assert project.opbuild("all").states[STEP] == "fresh"
    project.write("name.txt", "Scalf")
    assert "Scalf" in project.opbuild("all", status=3).finding("gradient-wrong")
    assert not list(project.root.rglob("*.pyc"))


@pytest.mark.full
@pytest.mark.parametrize(
    "call",
    [
        "value = scale(1.0)",
        "with tf.Graph().as_default(), tf.compat.v1.Session() as s: value = s.run(scale(1.0))",
    ],
)
def test_the_kernel_is_an_input_if_the_import_calls_the_op(project, call):
    append(project, "g.py", f"{call}\nassert value == 2, 'not doubled'\n")
    project.opbuild("all")
    project.write("val.c", "int val() { return 3; }")
    assert "not doubled" in error_detail(project.opbuild("all", status=3))


@pytest.mark.full
def test_an_installed_packages_names_do_not_count_unless_it_has_the_gradient_file(project):
    site = project.root / "site-packages"
    project.write("site-packages/theirs.py", "import tensorflow as tf\ntf.no_gradient('Theirs')\n")
    project.write("site-packages/mine.py", "import theirs\ntheirs.tf.no_gradient('Mine')\n")
    project.edit("opbuild.toml", "g.py", "site-packages/mine.py")
    result = project.opbuild("all", status=3, env={"PYTHONPATH": str(site)})
    assert [finding["op"] for finding in result.document["findings"]] == ["Mine"]


@pytest.mark.full
def test_the_file_may_register_the_ops_of_another_library(project):
    add_backward_library(project)
    append(project, "g.py", 'tf.no_gradient("Backward")\ntf.no_gradient("Later")\n')
    project.opbuild("op", "Scale", "--test")  # The ops of Backward are not known yet.
    assert "Later" in project.opbuild("all", status=3).finding("gradient-wrong")
    assert "Later" in project.opbuild("op", "Scale", "--test", status=3).finding("gradient-wrong")
    append(project, "backward.cc", "#error This edit may have added the op Later.\n")
    project.opbuild("op", "Scale", "--test")
    result = project.opbuild("all", status=1)
    assert (result.codes(), result.states[STEP]) == (["build-failed"], "fresh")


@pytest.mark.full
def test_the_file_may_import_the_module_of_another_library(project):
    add_backward_library(project)
    append(project, "g.py", "import backward\n")
    result = project.opbuild("op", "Scale", "--test", status=3)
    assert "`opbuild op Backward`" in result.finding("gradient-wrong")
    project.write("backward_gradient.py", 'import tensorflow as tf\ntf.no_gradient("Guided")\n')
    keys = 'gradient = "backward_gradient.py"\ncheck_ignore = ["Guided:gradient-wrong"]\n'
    append(project, "opbuild.toml", keys)
    assert project.opbuild("all").states[STEP] == "ran"


@pytest.mark.full
def test_a_check_in_the_same_run_replaces_the_step(project):
    append(project, "g.py", "def broken(:\n")
    result = project.opbuild("all", "--set", "ops.Scale.check=true", status=3)
    assert STEP not in result.states
    assert result.codes() == ["gradient-wrong"]
    assert result.document["libraries"][0]["module"] is None


@pytest.mark.full
def test_no_wheel_is_made_even_without_tests(project):
    project.edit("g.py", '"Scale"', '"Scael"')
    assert project.opbuild("dist", "--no-test", status=3).codes() == ["gradient-wrong"]
    assert not (project.root / "dist").exists()


@pytest.mark.full
def test_a_module_that_the_wheel_does_not_require_stops_dist_and_all(project):
    append(project, "g.py", "import absent\n")
    result = project.opbuild("dist", "--no-test", status=3)
    assert result.states["dist:verify"] == "failed"
    assert "No module named 'absent'" in result.stderr
    assert project.opbuild("all", status=3).codes() == ["gradient-wrong"]


@pytest.mark.full
def test_the_sanitizer_reports_a_call_during_the_import(project):
    assert project.opbuild("all", "--profile", "asan").states[STEP] == "ran"
    project.write("val.c", "int table[2]; volatile int at = 2; int val() { return table[at]; }")
    append(project, "g.py", "scale(1.0)\n")
    result = project.opbuild("all", "--profile", "asan", status=3)
    assert result.codes() == ["memory-error", "gradient-wrong"]


@pytest.mark.full
def test_each_variant_of_a_dotted_module_imports_its_own_build(tmp_path):
    project = Project(tmp_path)
    project.write("pkg/__init__.py", "")
    two_tensorflows.declare(project, "pkg.ops", "pkg/gradient.py")

    def states(status=0):
        steps = project.opbuild("all", "--all-variants", status=status).document["steps"]
        return {step["variant"]: step["state"] for step in steps if step["name"] == STEP}

    project.opbuild("op", "--all-variants")
    assert states() == {"old": "ran", "new": "ran"}
    project.write("val.c", "int val() { return FACTOR + 1; }")
    assert states() == {"old": "fresh", "new": "fresh"}
    append(project, "pkg/gradient.py", f"assert tf.__version__ == '{OLD}'\n")
    assert states(status=3) == {"old": "ran", "new": "failed"}
