"""What is reported about a gradient file."""

from dataclasses import replace

import pytest

from opbuild.config.schema import OpTable
from opbuild.diagnose.gradients import is_about_gradient_file, of_gradient_file
from opbuild.model import Code, Finding
from opbuild.model.gradients import KnownOps
from opbuild.model.report import LibraryReport, OpReport

KNOWN = KnownOps(("Backward", "ZeroOut"))


def findings(error=None, names=(), known=KNOWN, ignored=()):
    table = OpTable.model_construct(gradient="g.py")
    return of_gradient_file(error, names, replace(known, check_ignore=ignored), table, "Lib")


def test_a_failed_import_shows_the_error_and_guesses_no_fix():
    error = '  File "g.py", line 3\n    def f(\nSyntaxError: invalid syntax\n'
    (finding,) = findings(error)
    assert (finding.code.value, finding.code.exit_status) == ("gradient-wrong", 3)
    assert "g.py cannot be imported" in finding.message
    assert (finding.detail, finding.fix) == (error.rstrip(), "")


def test_a_long_traceback_keeps_the_users_line_and_the_cause():
    (finding,) = findings("\n".join(["mine", *["theirs"] * 100, "cause"]))
    lines = finding.detail.splitlines()
    assert (lines[0], lines[-1]) == ("mine", "cause")
    assert len(lines) < 20


@pytest.mark.parametrize(
    ("module", "error", "is_advised"),
    [
        ("back", "ModuleNotFoundError: No module named 'back'", True),
        ("pkg.back", "ModuleNotFoundError: No module named 'pkg.back'", True),
        ("pkg.back", "ImportError: cannot import name 'back' from 'pkg' (pkg/__init__.py)", True),
        ("back", "ModuleNotFoundError: No module named 'backend'", False),
        ("back", "ImportError: cannot import name 'back' from 'os'", False),
    ],
)
def test_a_missing_module_of_an_unbuilt_library_names_that_library(module, error, is_advised):
    (finding,) = findings(error, known=KnownOps(unverified={"Back": module}))
    assert ("`opbuild op Back`" in finding.fix) == is_advised


@pytest.mark.parametrize("name", ["ZeroOot", "zero_out", "ZEROOUT"])
def test_a_near_name_is_suggested(name):
    (finding,) = findings(names=[name])
    assert (finding.code, finding.op, finding.is_error) == (Code.GRADIENT_WRONG, name, True)
    assert finding.fix.startswith("Did you mean ZeroOut?")


def test_a_distant_name_gets_no_suggestion_and_can_be_allowed():
    (finding,) = findings(names=["Guided"])
    assert "Did you mean" not in finding.fix
    assert '"Guided:gradient-wrong" to `check_ignore` in [ops.Lib]' in finding.fix
    assert findings(names=["Guided"], ignored=["Guided:gradient-wrong"]) == []
    assert findings(names=["Guided"], ignored=["Guided:call-crash"]) == [finding]


def test_an_op_of_another_library_is_known():
    assert [finding.op for finding in findings(names=["Backward", "Other"])] == ["Other"]


def test_no_name_is_judged_while_a_librarys_ops_are_unknown():
    assert findings(names=["ZeroOot"], known=KnownOps(KNOWN.names, {"Back": "back"})) == []


@pytest.mark.parametrize(
    ("code", "library", "op", "expected"),
    [
        (Code.GRADIENT_WRONG, "Lib", None, True),
        (Code.GRADIENT_WRONG, "Lib", "ZeroOot", True),
        (Code.GRADIENT_WRONG, "Lib", "ZeroOut", False),
        (Code.GRADIENT_WRONG, "Other", None, False),
        (Code.TEST_FAILED, "Lib", None, False),
    ],
)
def test_a_wrong_derivative_is_not_a_fault_of_the_file(code, library, op, expected):
    report = LibraryReport("Lib", "Lib.so", (OpReport("ZeroOut", None, (), "", {}),))
    assert is_about_gradient_file(Finding(code, "", library=library, op=op), report) == expected
