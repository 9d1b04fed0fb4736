"""An op that uses tflite::shim, which `tensorflow` 2.19 exports and `tensorflow-cpu` does not."""

import subprocess

import pytest

from support import prebuilt
from support.toolbox import Release
from support.two_tensorflows import install, wheel_of

pytestmark = [pytest.mark.tensorflow, pytest.mark.full]


class FullRelease(Release):
    def __str__(self):
        return f"{self.version}-full"


CPU = Release("2.19.1", None, abi=1, standard="c++17")
FULL = FullRelease("2.19.1", None, abi=1, standard="c++17", distribution="tensorflow")
USES_SHIM = """
#include "tensorflow/lite/kernels/shim/shape.h"
extern "C" int val() { return tflite::shim::Shape::AddDims(1, 1); }
"""
PYPROJECT = '[project]\nname = "my-ops"\nversion = "1"\ndependencies = ["tensorflow"]\n'


def declare(project, release):
    prebuilt.declare(project, release=release, linkopts=["-Wl,-z,now"])
    project.write("val.cc", USES_SHIM)
    project.edit("opbuild.toml", "val.c", "val.cc")


def test_the_author_and_the_user_are_told_which_package_is_needed(project, tmp_path):
    declare(project, CPU)
    advice = project.opbuild("all", status=3).finding("symbol-undefined")
    assert "`pip install tensorflow==2.19.1`" in advice

    declare(project, FULL)
    result = project.opbuild("dist")
    assert "will not import under `tensorflow-cpu`" in result.finding("symbol-undefined")
    wheel = wheel_of(result)
    site = install(wheel, CPU, tmp_path / "site")
    env = project.env | {"PYTHONPATH": str(site)}
    done = subprocess.run(
        [CPU.python, "-c", "import scale"], env=env, capture_output=True, text=True
    )
    assert "built against tensorflow==2.19.1" in done.stderr.splitlines()[-1]
    for path in (wheel, "build/Scale.so"):
        result = project.opbuild("doctor", path, "--python", CPU.python, status=3)
        assert "`pip install tensorflow==2.19.1`" in result.finding("symbol-undefined")
        project.opbuild("doctor", path, "--python", FULL.python)

    project.write("pyproject.toml", PYPROJECT + "[tool.setuptools]\npy-modules = []\n")
    assert project.opbuild("dist").document["findings"] == []
