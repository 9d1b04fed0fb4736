"""The Python module and the stub that opbuild writes for a library."""

import os
import shutil
import subprocess
import sys

import pytest

from support import ops
from support.checkpoint import Checkpoint
from support.project import OPBUILD, Project
from support.toolbox import NEW, OLD, call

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


@pytest.mark.full
def test_the_module_names_another_tensorflow(project):
    env = {**os.environ, "PYTHONPATH": str(project.root / "build/python")}
    done = subprocess.run(
        [NEW.python, "-c", "import my_scale"], env=env, capture_output=True, text=True
    )
    assert "built for TensorFlow 2.5.3 (C++ ABI 0), but this is 2.22.0" in done.stderr


def test_a_process_that_loaded_an_older_build_by_itself_is_told_to_restart(project):
    code = f"""
import pathlib, subprocess, tensorflow as tf
tf.load_op_library("build/MyScale.so")
pathlib.Path("factor.cc").write_text("float Factor() {{ return 4; }}")
subprocess.run({[*OPBUILD, "all"]!r}, check=True, stdout=subprocess.DEVNULL)
try:
    import my_scale
except ImportError as error:
    print(error)
"""
    assert "Restart Python" in project.evaluate(code)


def test_a_stripped_and_read_only_copy_imports_and_reloads(project, tmp_path):
    copy = shutil.copytree(project.root / "build", tmp_path / "copy")
    call("strip", copy / "MyScale.so")
    call("chmod", "-R", "a-w", copy)
    code = """
import importlib, my_scale
importlib.reload(my_scale)
print(float(my_scale.scale(1.0)), *[name for name in dir(my_scale) if name[0] != "_"])
"""
    assert call(OLD.python, "-c", code, cwd=copy / "python") == "2.0 Scale scale\n"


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
