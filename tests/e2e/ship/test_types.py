"""What a type checker sees of an installed wheel of ops."""

import ast
import subprocess
import sys

import pytest

from support import ops, prebuilt
from support.toolbox import OLD, call
from support.two_tensorflows import install, wheel_of

pytestmark = [pytest.mark.tensorflow, pytest.mark.full]

DOCUMENTED = r""".Input("x: float").Output("y: float").Attr("rate: int = 1").Doc(R"doc(
Doubles "x", as in C:\new.

x: Any tensor.
rate: Not used.
)doc")"""
USE = """\
import scale
from pkg import twice
scale.scale(1.0, name="a")
twice.twice(1.0, rate=2)
scale.scale(z=1.0)
twice.twice(1.0, rate="fast")
"""


def test_mypy_checks_calls_of_a_top_level_module_and_of_one_in_a_package(project, tmp_path):
    prebuilt.declare(project, keys='[ops.Twice]\nsources = ["twice.cc"]\nmodule = "pkg.twice"')
    source = ops.definition("Twice", DOCUMENTED) + ops.kernel_class() + ops.kernel("Twice")
    project.write_all({"twice.cc": ops.PRELUDE + source, "pkg/__init__.py": ""})
    wheel = wheel_of(project.opbuild("dist"))

    call(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    site = install(wheel, OLD, next(tmp_path.glob("venv/lib/python*/site-packages")))
    (tmp_path / "use.py").write_text(USE)
    options = ["--python-executable", tmp_path / "venv/bin/python", "--cache-dir=/dev/null"]
    command = [sys.executable, "-m", "mypy", *options, "use.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    errors = [line.split(":")[:2] for line in output.splitlines() if ": error:" in line]
    assert errors == [["use.py", "5"], ["use.py", "6"]], output

    function = ast.parse((site / "pkg/twice.pyi").read_text()).body[-1]
    expected = 'Doubles "x", as in C:\\new.\n\nArgs:\n    x: Any tensor.\n    rate: Not used.'
    assert ast.get_docstring(function) == expected
