"""An official wheel, installed by opbuild with the real pip."""

import subprocess
import zipfile

import pytest

from support import ops
from support.project import Project
from support.toolbox import OLD, call

pytestmark = [pytest.mark.tensorflow, pytest.mark.xdist_group("package")]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Built once by `op`. The tests run in order, and each leaves it fresh."""
    project = Project(tmp_path_factory.mktemp("package"))
    project.use_wheelhouse(OLD)
    project.write("op.cc", ops.scale_op("Scale"))
    project.write(
        "opbuild.toml",
        f'[tensorflow]\npackage = "{OLD.requirement}"\npython = "{OLD.base_python}"\n'
        '[ops.Scale]\nsources = ["op.cc"]\ncopts = ["-O0"]\n',
    )
    project.python = project.root / ".opbuild/venv/bin/python"
    project.first = project.opbuild("op", "Scale")
    project.site = next(project.root.glob(".opbuild/venv/lib/*/site-packages"))
    return project


def pip(project, *arguments):
    return call(project.python, "-m", "pip", *arguments, env=project.env)


def test_op_installs_the_package_on_first_use(project):
    assert project.first.ran == ["environment", "install", "op:Scale", "verify:Scale"]
    assert project.opbuild("all").calls == []


def test_the_module_imports_in_the_venv_without_opbuild(project):
    code = "import scale; print(float(scale.scale(1.0)))"
    assert call(project.python, "-c", code, cwd="/", env=project.env) == "2.0\n"


def test_a_new_requirement_leaves_tensorflow_alone(project):
    project.edit("opbuild.toml", "[ops", 'requirements = ["iniconfig"]\n[ops')
    assert project.opbuild("all").ran == ["environment", "verify:Scale"]
    assert project.evaluate("import iniconfig") == ""


def test_an_altered_file_of_tensorflows_is_noticed(project):
    header = project.site / "tensorflow/include/tensorflow/core/framework/op.h"
    good = header.read_text()
    header.write_text(good + "\n")
    assert (
        project.opbuild("status").reasons["install"]
        == "the installed TensorFlow was altered or replaced"
    )
    header.write_text(good)
    project.opbuild("status", "--check")


def test_a_new_protobuf_is_named_where_opbuild_installs_nothing(project):
    pip(project, "install", "--upgrade", "--no-deps", "protobuf")
    project.write("other/opbuild.toml", "")
    result = project.opbuild("all", "--config", "other", "--python", project.python, status=4)
    assert "protobuf<3.21" in result.finding("tensorflow-broken")
    assert "protobuf" in project.opbuild("status").reasons["install"]


def test_a_rival_distribution_is_named_and_replaced(project, tmp_path):
    rival = tmp_path / "tf_nightly-9.0-py3-none-any.whl"
    with zipfile.ZipFile(rival, "w") as wheel:
        wheel.writestr("tensorflow/__init__.py", "")
        wheel.writestr("tensorflow/rival.py", "")
        metadata = "tf_nightly-9.0.dist-info"
        wheel.writestr(
            f"{metadata}/METADATA", "Metadata-Version: 2.1\nName: tf_nightly\nVersion: 9.0\n"
        )
        wheel.writestr(f"{metadata}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{metadata}/RECORD", "")
    pip(project, "install", rival)
    verdict = project.opbuild("doctor", status=4).finding("tensorflow-broken")
    assert "tensorflow-cpu 2.5.3 and tf-nightly 9.0" in verdict

    result = project.opbuild("all")

    assert "tf-nightly 9.0" in result.reasons["install"]
    assert result.compiles == []
    assert not list(project.site.glob("tf_nightly*"))
    assert not (project.site / "tensorflow/rival.py").exists()
    assert project.scaled("scale", "scale") == 2


def test_a_package_that_does_not_exist_costs_nothing(project):
    result = project.opbuild("all", "--set", "tensorflow.package=tensorflow-cpu==1.99", status=1)
    assert "No matching distribution" in result.finding("build-failed")
    assert (
        subprocess.run(
            [project.python, "-c", "import scale"], env=project.env, capture_output=True
        ).returncode
        == 0
    )


def test_clean_spares_a_file_in_the_venv(project):
    notes = project.write(".opbuild/venv/lib/libmine.a", "mine")
    project.opbuild("clean")
    assert [path for path in (project.root / ".opbuild").rglob("*") if path.is_file()] == [notes]
