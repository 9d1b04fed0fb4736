"""An official wheel, installed by opbuild with the real pip."""

import sys
import zipfile

import pytest
import tomli

from support import no_op, ops
from support.checkpoint import Checkpoint
from support.project import Project
from support.toolbox import OLD, call

pytestmark = [pytest.mark.tensorflow, pytest.mark.xdist_group("package")]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A project in which `op` has installed TensorFlow and built one library."""
    project = Project(tmp_path_factory.mktemp("package"))
    project.use_wheelhouse(OLD)
    project.write("op.cc", ops.scale_op("Scale"))
    project.write(
        "opbuild.toml",
        f'[tensorflow]\npackage = "{OLD.requirement}"\npython = "{OLD.base_python}"\n'
        '[ops.Scale]\nsources = ["op.cc"]\ncopts = ["-O0"]\n',
    )
    result = project.opbuild("op", "Scale")
    with Checkpoint(project, result) as checkpoint:
        yield checkpoint


@pytest.fixture
def project(built):
    return built.restore()


def add_requirement(project):
    project.edit("opbuild.toml", "[ops", 'requirements = ["iniconfig"]\n[ops')
    return project.opbuild("all")


def test_a_no_ops_fingerprint_is_complete(project):
    project.opbuild("lock")
    project.opbuild("all")
    no_op.assert_fingerprint_is_complete(project, "all", "--locked")


def python(project):
    return project.root / ".opbuild/venv/bin/python"


def site_packages(project):
    return next(project.root.glob(".opbuild/venv/lib/*/site-packages"))


def pip(project, *arguments):
    return call(python(project), "-m", "pip", *arguments, env=project.env)


def make_wheel(folder, name, version, files):
    path, metadata = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        for each in (*files, f"{metadata}/RECORD"):
            wheel.writestr(each, "")
        about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        wheel.writestr(f"{metadata}/METADATA", about)
        wheel.writestr(f"{metadata}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
    return path


def test_op_installs_the_package_on_first_use(built, project):
    assert built.result.ran == ["environment", "install", "op:Scale", "verify:Scale"]
    assert project.opbuild("all").calls == []


def test_the_module_imports_in_the_venv_without_opbuild(project):
    code = "import scale; print(float(scale.scale(1.0)))"
    assert call(python(project), "-c", code, cwd="/", env=project.env) == "2.0\n"


@pytest.mark.full
def test_a_new_requirement_leaves_tensorflow_alone(project):
    project.opbuild("all")
    assert add_requirement(project).ran == ["environment", "verify:Scale"]
    assert project.evaluate("import iniconfig") == ""


def test_the_lock_pins_what_is_installed_and_redoes_nothing(project):
    assert project.opbuild("lock").ran == []
    lock = tomli.loads((project.root / "opbuild.lock").read_text())
    frozen = dict(line.split("==") for line in pip(project, "list", "--format=freeze").split())
    assert sorted([*lock["packages"].values(), OLD.version]) == sorted(frozen.values())
    assert lock["tensorflow"] == {
        "distribution": "tensorflow-cpu",
        "version": "2.5.3",
        "commit": project.record("build/Scale.so")["tensorflow"]["commit"],
    }
    assert project.opbuild("all", "--locked").calls == []


def test_a_package_that_has_drifted_is_refused_or_put_back(project):
    project.opbuild("lock")
    pip(project, "uninstall", "--yes", "termcolor")
    refused = project.opbuild("op", "Scale", "--locked", status=2)
    assert "packages.termcolor: locked 1.1.0, found none" in refused.finding("lock-drift")
    assert refused.calls == []
    assert "as in opbuild.lock" in project.opbuild("all").reasons["environment"]
    assert project.opbuild("all", "--locked").calls == []


@pytest.mark.full
def test_packages_that_conflict_are_not_locked(project, tmp_path):
    project.opbuild("lock")
    pip(project, "install", "--no-deps", make_wheel(tmp_path, "google_auth_oauthlib", "99.0", []))
    assert "tensorboard" in project.opbuild("lock", status=4).finding("tensorflow-broken")
    assert "environment" in project.opbuild("all").ran


def test_a_lock_is_not_followed_into_another_python(project):
    project.opbuild("lock")
    result = project.opbuild("status", "--python", sys.executable)
    assert "request.python: locked 3.9, found 3.1" in result.finding("lock-drift")


@pytest.mark.full
def test_a_fresh_install_follows_the_lock(project, tmp_path):
    """Newer releases of TensorFlow and of a requirement have come out since it was written."""
    add_requirement(project)
    project.opbuild("lock")
    fresh = Project(tmp_path)
    fresh.use_wheelhouse(OLD)
    fresh.env["PIP_FIND_LINKS"] += f" {tmp_path}"
    fresh.env |= {name: project.env[name] for name in ("CXX", "OPBUILD_CACHE_DIR")}
    for name in ("opbuild.toml", "opbuild.lock", "op.cc"):
        fresh.write(name, (project.root / name).read_text().replace("-cpu==2.5.3", "-cpu"))
    for name in ("tensorflow_cpu", "iniconfig"):
        make_wheel(tmp_path, name, "99.0", [])

    assert fresh.opbuild("all", "--locked").states["op:Scale"] == "restored"

    other = fresh.opbuild("status", "--set", "tensorflow.requirements=[]")
    assert "request.requirements: locked iniconfig, found none" in other.finding("lock-drift")


def test_an_altered_file_of_tensorflows_is_noticed(project):
    project.opbuild("all")
    header = site_packages(project) / "tensorflow/include/tensorflow/core/framework/op.h"
    good = header.read_text()
    header.write_text(good + "\n")
    assert (
        project.opbuild("status").reasons["install"]
        == "the installed TensorFlow was altered or replaced"
    )
    header.write_text(good)
    project.opbuild("status", "--check")


@pytest.mark.full
def test_a_new_protobuf_and_a_rival_distribution_are_named_and_replaced(project, tmp_path):
    pip(project, "install", "--upgrade", "--no-deps", "protobuf")
    project.write("other/opbuild.toml", "")
    result = project.opbuild("all", "--config", "other", "--python", python(project), status=4)
    assert "protobuf" in result.finding("tensorflow-broken", "-m pip install")
    assert "protobuf" in project.opbuild("status").reasons["tensorflow"]

    files = ["tensorflow/__init__.py", "tensorflow/rival.py"]
    rival = make_wheel(tmp_path, "tf_nightly", "9.0", files)
    pip(project, "install", rival)
    verdict = project.opbuild("doctor", status=4).finding("tensorflow-broken")
    assert "tensorflow-cpu 2.5.3 and tf-nightly 9.0" in verdict

    result = project.opbuild("all")

    assert "tf-nightly 9.0" in result.reasons["install"]
    assert result.compiles == []
    assert not list(site_packages(project).glob("tf_nightly*"))
    assert not (site_packages(project) / "tensorflow/rival.py").exists()
    assert project.scaled("scale", "scale") == 2


def test_a_package_that_does_not_exist_costs_nothing(project):
    result = project.opbuild("all", "--set", "tensorflow.package=tensorflow-cpu==1.99", status=1)
    assert "No matching distribution" in result.finding("build-failed")
    call(python(project), "-c", "import scale", env=project.env)


def test_clean_spares_a_file_in_the_venv(project):
    notes = project.write(".opbuild/venv/lib/libmine.a", "mine")
    project.opbuild("clean")
    assert [path for path in (project.root / ".opbuild").rglob("*") if path.is_file()] == [notes]
