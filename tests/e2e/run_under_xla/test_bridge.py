"""`xla = true`: ordinary kernels run under XLA. corpus/bridged_cases.py has the cases."""

import json
import re
import shutil

import pytest

from support import corpus, prebuilt
from support.bridge import bridged_project
from support.toolbox import NEW, OLD, Release, conda

pytestmark = [pytest.mark.tensorflow, pytest.mark.xdist_group("xla")]

CASES = re.findall(r"^def case_(\w+)", (corpus.FOLDER / "bridged_cases.py").read_text(), re.M)
EARLIER = [
    Release(version, None, abi=1, standard="c++17") for version in ("2.18.1", "2.19.1", "2.21.0")
]


def build(base, release=NEW, keys=""):
    project = bridged_project(base)
    corpus.declare(project, release, "bridged", f"xla = true\n{keys}")
    return project, project.opbuild("all")


def run_cases(project, *options):
    """Return the traceback of each case that fails."""
    done = project.plain("run", *options, "python", "bridged_cases.py")
    assert done.returncode == 0, done.stderr
    outcomes = json.loads(done.stdout)
    assert list(outcomes) == [f"case_{name}" for name in CASES]
    return {name.removeprefix("case_"): error for name, error in outcomes.items() if error}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build(tmp_path_factory.mktemp("bridged"))


@pytest.fixture(scope="module")
def failures(built):
    return run_cases(built[0])


@pytest.mark.parametrize("case", CASES)
def test_under_xla(failures, case):
    assert case not in failures, failures[case]


def test_the_build_names_each_op_that_cannot_be_served(built):
    _, result = built
    assert set(corpus.findings_by_op(result)) == {"Length", "Positives"}
    assert "its input text has the type string" in result.finding("xla-unsupported", "Length")
    assert "the full shape of output y" in result.finding("xla-unsupported", "Positives")


def test_the_advice_silences_the_warning(built):
    project, _ = built
    ignored = '["Length:xla-unsupported", "Positives:xla-unsupported"]'
    result = project.opbuild("all", "--set", f"ops.Bridged.check_ignore={ignored}")
    assert (result.codes("warning"), result.compiles) == (["dtype-uncovered"], [])


def test_another_project_gets_the_bridge_from_the_store_whatever_its_flags(built, tmp_path):
    project = bridged_project(tmp_path)
    prebuilt.declare(project, release=NEW, keys='xla = true\n[build]\ncopts = ["-DOTHER"]\n')
    assert project.opbuild("all").states["xla-bridge"] == "restored"
    bridge = "build/_xla_bridge.so"
    assert (project.root / bridge).read_bytes() == (built[0].root / bridge).read_bytes()

    project.write("val.c", "int val() { return 5; }\n")
    result = project.opbuild("op")
    assert result.states["xla-bridge"] == "fresh"
    assert not any("bridge.cc" in call for call in result.calls)
    call = "import scale, tensorflow as tf; f = tf.function(scale.scale, jit_compile=True)"
    assert project.evaluate(f"{call}; print(float(f(tf.ones([]))))") == "5.0"

    project.edit("opbuild.toml", "xla = true", "")
    project.opbuild("all")
    assert not list(project.root.glob(f"{bridge}*"))


def test_an_old_tensorflow_is_refused_before_any_compile(project):
    corpus.declare(project, OLD, "bridged", "xla = true\n")
    result = project.opbuild("all", status=2)
    assert "needs TensorFlow 2.18 or later, but this is 2.5.3" in result.finding("config-invalid")
    assert result.compiles == []


@pytest.mark.full
@pytest.mark.parametrize("release", EARLIER, ids=str)
def test_earlier_releases(tmp_path, release):
    project, _ = build(tmp_path, release)
    assert run_cases(project) == {}


@pytest.mark.full
def test_conda_forges_tensorflow(tmp_path):
    prefix = conda("conda-tensorflow", "tensorflow 2.19.* cpu*", "python=3.11")
    project = bridged_project(tmp_path)
    corpus.declare(project, NEW, "bridged", "xla = true\n")
    project.edit("opbuild.toml", str(NEW.python), str(prefix / "bin/python"))
    project.opbuild("all")
    assert run_cases(project) == {}


@pytest.mark.full
def test_the_bridge_is_clean_under_address_sanitizer(tmp_path):
    project = bridged_project(tmp_path)
    corpus.declare(project, NEW, "bridged", "xla = true\n")
    # The bridge takes no flags from a profile, so they come with the compiler.
    project.env["CXX"] = f"{shutil.which('g++')} -fsanitize=address"
    project.opbuild("all", "--profile", "asan")
    assert b"__asan_report_load" in (project.root / "build/_xla_bridge.so").read_bytes()
    assert run_cases(project, "--profile", "asan") == {}
