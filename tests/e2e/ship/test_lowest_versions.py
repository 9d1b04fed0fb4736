"""opbuild works with the oldest Python and the oldest dependencies that pyproject.toml allows."""

import json
import sys

import pytest
import tomli
from packaging.requirements import Requirement
from packaging.version import Version

from support import prebuilt, system_traits
from support.toolbox import OLD, REPOSITORY, call, conda
from support.two_tensorflows import install, members

pytestmark = [pytest.mark.full, pytest.mark.download, pytest.mark.xdist_group("lowest")]

PROJECT = tomli.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
UV_PIP = [sys.executable, "-m", "uv", "pip"]
UNIT_TIER_NEEDS = ("jsonschema", "numpy", "pytest", "pytest-xdist", "pyyaml")


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """A Python with this checkout, the lowest version of each dependency, and pytest."""
    version = PROJECT["requires-python"].removeprefix(">=")
    base = conda(f"python-{version}", f"python={version}", "pip") / "bin/python"
    venv = tmp_path_factory.mktemp("lowest")
    call(base, "-m", "venv", "--without-pip", venv)
    python = venv / "bin/python"
    uv_install = [*UV_PIP, "install", "--python", python]
    call(*uv_install, "--resolution", "lowest-direct", "-r", REPOSITORY / "pyproject.toml")
    (venv / "lowest.txt").write_text(call(*UV_PIP, "freeze", "--python", python))
    dev = PROJECT["optional-dependencies"]["dev"]
    tools = [text for text in dev if Requirement(text).name in UNIT_TIER_NEEDS]
    call(*uv_install, "--constraints", venv / "lowest.txt", "--editable", REPOSITORY, *tools)
    return python


def test_each_lower_bound_is_the_version_that_is_tested(python):
    listed = json.loads(call(*UV_PIP, "list", "--python", python, "--format", "json"))
    installed = {package["name"]: Version(package["version"]) for package in listed}
    bounds = {}
    for requirement in map(Requirement, PROJECT["dependencies"]):
        (bound,) = (each.version for each in requirement.specifier if each.operator == ">=")
        bounds[requirement.name] = Version(bound)
    assert {name: installed[name] for name in bounds} == bounds


def test_the_unit_tier_passes(python, tmp_path):
    options = ["--quiet", "--basetemp", tmp_path / "tests", "-p", "no:cacheprovider"]
    tests = ["tests/unit", "tests/e2e/ship/test_bundler.py"]  # The second one runs patchelf.
    assert " passed" in call(python, "-m", "pytest", *options, *tests, cwd=REPOSITORY)


@pytest.mark.tensorflow
def test_dist_calls_a_backend_and_carries_a_library(python, project, tmp_path):
    prebuilt.declare(project, system_traits.CALLS_TWO, system_traits.library(project))
    project.write("pyproject.toml", '[project]\nname = "my-ops"\nversion = "1.0"\n')
    project.write("src/my_ops/__init__.py", "from scale import scale")
    command = [python, "-m", "opbuild", "dist", "--json"]
    report = json.loads(call(*command, cwd=project.root, env=project.env))
    assert report["findings"] == []
    assert any(name.startswith("my_ops.libs/libtwo-") for name in members(report["wheel"]))
    site = install(report["wheel"], OLD, tmp_path / "site")
    code = "import my_ops; print(float(my_ops.scale(1.0)))"
    assert call(OLD.python, "-c", code, env={"PYTHONPATH": site}) == "2.0\n"
