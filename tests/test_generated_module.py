"""The Python module and the stub that opbuild writes for a library."""

import os
import subprocess
import sys

import pytest

from support import ops
from support.checkpoint import Checkpoint
from support.project import OPBUILD, Project
from support.toolbox import NEW, OLD

pytestmark = [pytest.mark.tensorflow, pytest.mark.xdist_group("module")]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A built project, in a folder whose name needs quoting."""
    project = Project(tmp_path_factory.mktemp("module"), "my próject #1 $HOME")
    project.configure(OLD, '[ops.MyScale]\nsources = ["*.cc"]\ncopts = ["-O0"]\n')
    project.write("scale.cc", ops.scale_op("Scale", "Factor()", "float Factor();\n"))
    project.write("factor.cc", "float Factor() { return 2; }\n")
    project.opbuild("all")
    with Checkpoint(project) as checkpoint:
        yield checkpoint


@pytest.fixture
def project(built):
    return built.restore()


def test_the_module_names_another_tensorflow(project):
    env = {**os.environ, "PYTHONPATH": str(project.root / "build/python")}
    done = subprocess.run(
        [NEW.python, "-c", "import my_scale"], env=env, capture_output=True, text=True
    )
    assert "built for TensorFlow 2.5.3 (C++ ABI 0), but this is 2.22.0" in done.stderr


def test_a_process_that_holds_an_older_build_is_told_to_restart(project):
    code = f"""
import importlib, pathlib, subprocess, my_scale
source = pathlib.Path("factor.cc")
source.write_text("float Factor() {{ return 4; }}")
subprocess.run({[*OPBUILD, "all"]!r}, check=True, stdout=subprocess.DEVNULL)
print(float(my_scale.scale(1.0)) != 4)
try:
    importlib.reload(my_scale)
except ImportError as error:
    print(error)
"""
    still_works, message = project.evaluate(code).splitlines()
    assert still_works == "True"
    assert "Restart Python" in message


def test_the_stub_gives_the_signature(project):
    project.write("use.py", "import my_scale\nmy_scale.scale(1.0, name='a')\nmy_scale.scale(z=1)\n")
    argv = [
        sys.executable,
        "-m",
        "mypy",
        "--ignore-missing-imports",
        "--cache-dir=/dev/null",
        "use.py",
    ]
    env = {**os.environ, "MYPYPATH": "build/python"}
    done = subprocess.run(argv, cwd=project.root, env=env, capture_output=True, text=True)
    errors = [line for line in done.stdout.splitlines() if ": error:" in line]
    assert errors
    assert all(line.startswith("use.py:3:") for line in errors)
