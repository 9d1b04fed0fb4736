"""Finding the project's modules that a script imports."""

import pytest

from opbuild.engine.api import World
from opbuild.project.script_inputs import imported_by


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("import os, helper", {"helper.py"}),
        ("from helper import *", {"helper.py"}),
        ("from .helper import *", {"helper.py"}),
        ("from helper import \\\n    scale", {"helper.py"}),
        ("import os, \\\n    helper", {"helper.py"}),
        ("from . import (\n    helper,  # not other\n)", {"helper.py"}),
        ("import helper as other", {"helper.py"}),
        (
            "try:\n    import helper\nexcept ImportError:\n    import other",
            {"helper.py", "other.py"},
        ),
        ("python - <<END\nimport helper\nEND", {"helper.py"}),
        ("# import helper", set()),
    ],
)
def test_the_modules_that_a_script_may_import(tmp_path, text, expected):
    for name in ("helper.py", "other.py"):
        (tmp_path / name).touch()
    found = imported_by(text, tmp_path, [tmp_path], World(tmp_path))
    assert {path.name for path in found} == expected
