from pathlib import Path

import pytest

from opbuild.diagnose import wheel_fit
from opbuild.model import Interpreter
from opbuild.tools.python import given_wheel
from support import small_wheels
from support.facts import PYTHON, error, warning

PLATFORMS = ["any", "manylinux_2_28_x86_64", "manylinux_2_17_x86_64", "linux_x86_64"]
INTERPRETER = Interpreter(PYTHON, PYTHON, (3, 9, 2), (), Path(), None, Path())


def findings(folder, tag):
    path = small_wheels.write_wheel(folder, "ops", "1").rename(folder / f"ops-1-{tag}.whl")
    python_tags = given_wheel.python_tags(INTERPRETER)
    return list(wheel_fit.of_tags(given_wheel.read(path), INTERPRETER, python_tags, PLATFORMS))


@pytest.mark.parametrize(
    "tag", ["py2.py3-none-any", "cp39-cp39-linux_x86_64", "cp36-abi3-a.manylinux_2_17_x86_64"]
)
def test_tags_that_pip_accepts(tmp_path, tag):
    assert findings(tmp_path, tag) == []


@pytest.mark.parametrize(
    ("tag", "message"),
    [
        ("py3-none-manylinux_2_39_x86_64.manylinux_2_34_x86_64", "glibc 2.34 ... glibc 2.28"),
        ("py3-none-manylinux2014_aarch64", "manylinux2014_aarch64 ... linux_x86_64"),
        ("py3-none-musllinux_1_2_x86_64", "musllinux_1_2_x86_64 ... linux_x86_64"),
        ("py3-none-win_amd64", "win_amd64"),
        ("cp312-cp312-linux_x86_64", "cp312-cp312 ... Python 3.9"),
    ],
)
def test_the_part_of_a_tag_that_pip_refuses_is_named(tmp_path, tag, message):
    assert findings(tmp_path, tag) == [error("wheel-mismatch", message)]


def test_a_renamed_wheel_is_judged_by_its_own_tags_and_gets_its_name_back(tmp_path):
    original = small_wheels.write_wheel(tmp_path, "my_ops", "1")
    path = original.rename(tmp_path / "my_ops-1-py3-none-any (1).whl")
    wheel = given_wheel.read(path)
    assert (wheel.has_valid_name, wheel.tags) == (False, ("py3-none-any",))
    assert wheel_fit.misnamed(path, wheel) == warning("wheel-mismatch", "(1)", original.name)
