"""What is checked before Bazel starts, beside the compiler."""

import os
import shlex
import shutil
import sys
from unittest import mock

import pytest

from opbuild.config.load import Options
from opbuild.engine.node import Discovered
from opbuild.model.report import Report
from opbuild.steps.tensorflow.environment import EnvironmentStep
from opbuild.steps.tensorflow.wheel import WheelStep
from opbuild.steps.toolchain.workspace import Workspace
from opbuild.workflows import doctor
from opbuild.workflows.request import Request
from opbuild.workflows.session import session
from support import standin, toolbox
from support.small_wheels import VERSION, SmallRelease, write_wheel
from support.source_tree import SCRIPT, tree_project
from support.toolbox import NEW, OLD
from support.unbuilt import lay_out

OWN_WORKSPACE = '[ops.Scale]\ntarget = "//:scale.so"\nworkspace = "tree"\n'


def python_without_headers(folder):
    """Return this Python, installed again by links to all of it but its headers."""
    (folder / "bin").mkdir(parents=True)
    (folder / "lib").symlink_to(f"{sys.base_prefix}/lib")
    return shutil.copy(f"{sys.base_prefix}/bin/python3", folder / "bin/python3")


def test_pythons_headers_are_missed_at_once_unless_the_tree_brings_its_own(project, tmp_path):
    python = ("--python", python_without_headers(tmp_path / "python"))
    result = lay_out(project, "script", "3.7.2").opbuild("all", "--clean", *python, status=4)
    assert "-dev" in result.finding("tool-missing", "Python.h")
    assert result.states["clean"] == "skipped"
    project.opbuild("doctor", *python, status=4)

    (tmp_path / "python/include").symlink_to(f"{sys.base_prefix}/include")
    project.opbuild("doctor", *python)
    (tmp_path / "python/include").unlink()
    lay_out(project, "wheel", "7.4.1").opbuild("doctor", *python)


@pytest.mark.venv
def test_only_a_wheel_that_must_be_compiled_needs_pythons_headers(project, tmp_path):
    python = python_without_headers(tmp_path / "python")
    lay_out(project, "script", "3.7.2")

    def build_wheel():
        report = Report()
        options = Options(project.root, None, [f"tensorflow.python={python}"])
        with (
            mock.patch.dict(os.environ, project.env, clear=True),
            mock.patch.object(EnvironmentStep, "requirements", return_value=[]),
            mock.patch.object(
                Workspace, "build", return_value=(mock.Mock(outputs=[]), Discovered())
            ),
            mock.patch.object(WheelStep, "_only_wheel", return_value=wheel),
            session(Request(options, lambda event: None, report)) as run,
        ):
            run.reach(lambda variant: [*variant.plan.preflight(), variant.plan.wheel])
        return next(step for step in report.steps if step.name == "build_pip_package")

    wheel = write_wheel(tmp_path, "tensorflow", "2.5.3")
    assert "Python.h" in build_wheel().findings[0].message
    (tmp_path / "python/include").symlink_to(f"{sys.base_prefix}/include")
    assert build_wheel().state == "ran"
    (tmp_path / "python/include").unlink()
    assert build_wheel().state == "fresh"
    shutil.rmtree(project.root / ".opbuild/wheels")
    assert build_wheel().state == "restored"


@pytest.mark.parametrize(("style", "is_needed"), [("script", True), ("wheel", False)])
def test_the_api_generators_imports_are_installed(project, style, is_needed):
    lines = lay_out(project, style, "5.1.1").opbuild("all", "--dry-run", "-v").stderr.splitlines()
    (install,) = (line for line in lines if line.startswith("environment: pip"))
    assert ("requests" in install.split()) == is_needed


@pytest.mark.parametrize("where", ["config", "rc"])
def test_the_disk_of_the_output_base_is_measured(project, tmp_path, monkeypatch, where):
    small, assignments = tmp_path / "small", []
    small.mkdir()
    lay_out(project, "script", "3.7.2")
    if where == "rc":
        project.write("tree/.bazelrc.user", f"startup --output_user_root {small}/bazel\n")
    else:
        assignments = [f'bazel.startup_flags=["--output_base={small}/bazel"]']
    usage = shutil.disk_usage("/")
    monkeypatch.setattr(
        shutil, "disk_usage", lambda path: usage._replace(free=1 << (30 if path == small else 40))
    )
    monkeypatch.setattr("os.environ", project.env)
    report = Report()
    request = Request(Options(project.root, None, assignments), lambda event: None, report)
    doctor.examine_project(request, fix=False)
    (finding,) = (found for found in report.findings if "disk" in found.message)
    assert finding.message == f"Only 1.0 GiB of disk is free at {small}/bazel, where Bazel builds."


def test_doctor_warns_of_a_tree_that_the_package_will_not_match(project):
    lay_out(project, "script", "3.7.2")
    for version, is_mismatch in (("2.8.0", True), ("2.5.0", False)):
        package = f'[tensorflow]\npackage = "tensorflow-cpu=={version}"\n'
        project.write("opbuild.toml", package + OWN_WORKSPACE)
        assert ("tensorflow-mismatch" in project.opbuild("doctor").codes("warning")) == is_mismatch


def test_a_workspace_is_compared_with_the_source_before_any_build(project):
    lay_out(project, "wheel", "7.4.1", "2.16.1")
    standin.lay_out(project.root / "old", "script", {"VERSION": "2.13.1"})
    tables = OWN_WORKSPACE.replace('"tree"', '"old"')
    project.edit("opbuild.toml", "[tensorflow]", f"{tables}[tensorflow]")
    finding = project.opbuild("doctor").finding("tensorflow-mismatch")
    assert "is TensorFlow 2.13.1, but its ops are loaded into 2.16.1" in finding


@pytest.mark.full
@pytest.mark.venv
def test_fetch_compares_a_workspace_with_the_package(project, tmp_path):
    lay_out(project, "script", "7.4.1", "1.15.0").use_wheelhouse(SmallRelease.make(tmp_path))
    project.write("opbuild.toml", f'[tensorflow]\npackage = "tensorflow-cpu"\n{OWN_WORKSPACE}')
    finding = project.opbuild("fetch").finding("tensorflow-mismatch")
    assert f"is TensorFlow 1.15.0, but its ops are loaded into {VERSION}" in finding


@pytest.mark.full
@pytest.mark.bazel
@pytest.mark.tensorflow
def test_a_tree_as_the_workspace_of_an_official_wheel(tmp_path_factory):
    with tree_project(SCRIPT, "resampler", tmp_path_factory) as project:
        table = '[ops.Resampler]\ntarget = "//resampler:Resampler.so"\nworkspace = "tree"\n'
        project.configure(OLD, table)

        other_abi = 'bazel.flags=["--cxxopt=-D_GLIBCXX_USE_CXX11_ABI=1"]'
        result = project.opbuild("all", "--set", other_abi, status=3)
        assert result.codes("warning").count("abi-mismatch") == 1
        assert "from bazel.flags" in result.finding("abi-mismatch", "was compiled with")

        project.opbuild("all")
        assert project.scaled("resampler", "resample") == 2

        newer = ("--python", NEW.python)
        assert "tensorflow-mismatch" in project.opbuild("doctor", *newer).codes("warning")
        result = project.opbuild("all", *newer, status=3)
        assert result.codes() == ["tensorflow-mismatch"]
        warning, _, error = result.stderr.partition("op:Resampler")
        for text in (warning, error):
            assert f"is TensorFlow {OLD.version}, but its ops are loaded into {NEW.version}" in text
        assert project.record("build/Resampler.so")["tensorflow"]["version"] == OLD.version


def test_a_free_threaded_python_is_refused_at_once(project):
    lay_out(project, "wheel", "7.4.1")
    code = "import sys, sysconfig\nsysconfig.get_config_vars()\nsys.abiflags += 't'\n"
    marks = project.write("site/sitecustomize.py", code)
    python = toolbox.script(
        project.bin / "python", f'PYTHONPATH={marks.parent} exec {sys.executable} "$@"'
    )
    result = project.opbuild("all", "--python", python, status=4)
    assert "free-threaded" in result.finding("tool-missing")
    assert result.states["environment"] == "skipped"


@pytest.mark.parametrize(
    ("requirements", "wanted"),
    [
        ('["numpy>1.21"]', {"numpy>=1.14.5", "numpy>1.21", "numpy<2"}),
        ("[]", {"numpy>=1.14.5", "numpy<2"}),
        ('["numpy==2.0"]', {"numpy>=1.14.5", "numpy==2.0"}),
    ],
)
def test_a_tree_is_compiled_against_the_numpy_series_that_it_names(project, requirements, wanted):
    lay_out(project, "script", "3.7.2")
    project.edit("tree/tensorflow/tools/pip_package/setup.py", "==1.19.5", ">=1.14.5")
    arguments = ["--dry-run", "-v", "--set", f"tensorflow.requirements={requirements}"]
    lines = project.opbuild("all", *arguments).stderr.splitlines()
    (install,) = (line for line in lines if line.startswith("environment: pip"))
    assert {word for word in shlex.split(install) if word.startswith("numpy")} == wanted
