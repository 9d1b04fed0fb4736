"""The bridge in a process that reloads, that has two copies of it, or that reuses a compile."""

import os

import pytest

from support import corpus, prebuilt, two_tensorflows
from support.bridge import bridged_project
from support.live_python import LivePython
from support.toolbox import NEW, call

pytestmark = [pytest.mark.tensorflow, pytest.mark.full, pytest.mark.xdist_group("xla")]

COMPILE = """
import importlib, scale, tensorflow as tf
compiled = tf.function(lambda x: scale.scale(x), jit_compile=True)
"""
PRINT = "print(float(compiled(tf.ones([]))))"


@pytest.fixture
def project(tmp_path):
    project = bridged_project(tmp_path)
    prebuilt.declare(project, release=NEW, keys="xla = true\n")
    return project


def test_a_compiled_function_follows_each_reload(project):
    project.opbuild("op")
    with LivePython(project, NEW) as python:
        assert python.run(COMPILE + PRINT).stdout == "2.0"
        project.write("val.c", "int val() { return 3; }\n")
        project.opbuild("op")
        assert python.run(f"importlib.reload(scale); {PRINT}").stdout == "3.0"

        (project.root / "build/Scale.so").unlink()
        assert "cannot be reloaded" in python.attempt("importlib.reload(scale)").raised
        assert "cannot be reloaded" in python.attempt(PRINT).raised

        project.write("val.c", "int val() { return 4; }\n")
        project.opbuild("op")
        assert python.run(f"importlib.reload(scale)\n{COMPILE}{PRINT}").stdout == "4.0"


def test_a_program_from_xlas_persistent_cache_works_in_a_new_process(project, tmp_path):
    project.opbuild("op")
    env = {"TF_XLA_FLAGS": f"--tf_xla_persistent_cache_directory={tmp_path}/programs"}
    project.plain("run", "python", "-c", COMPILE + PRINT, env=env)
    (saved,) = (tmp_path / "programs").iterdir()
    written = saved.stat().st_mtime_ns
    assert project.evaluate(COMPILE + PRINT, env=env) == "2.0"
    assert saved.stat().st_mtime_ns == written


def test_two_wheels_each_bring_a_bridge(project, tmp_path):
    other = bridged_project(tmp_path, "other")
    corpus.declare(other, NEW, "bridged", "xla = true\n")
    (other.root / "bridged_cases.py").unlink()
    site = tmp_path / "site"
    for each in (project, other):
        two_tensorflows.install(two_tensorflows.wheel_of(each.opbuild("dist")), NEW, site)
    assert len(list(site.rglob("_xla_bridge.so"))) == 2
    code = COMPILE.replace("scale.scale(x)", "bridged.times(scale.scale(x), factor=5)")
    env = os.environ | {"PYTHONPATH": str(site)}
    assert call(NEW.python, "-c", f"import bridged{code}{PRINT}", env=env, cwd="/") == "10.0\n"
