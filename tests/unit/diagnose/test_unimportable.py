from pathlib import Path

import pytest

from opbuild.diagnose import unimportable
from opbuild.engine.api import Completed
from opbuild.tools.python.pip import Distribution
from support.facts import PYTHON, Words, error

CAPS = {"numpy": "1.26"}
# The first of two installs is the one that Python imports.
NUMPY = [Distribution("numpy", "2.0", Path()), Distribution("numpy", "1.0", Path())]
PIP = Distribution("pip", "24", Path())
INSTALL = f"`{PYTHON} -m pip install tensorflow==2.5 'numpy<=1.26'`"


def diagnosis(*others):
    return unimportable.Diagnosis(PYTHON, Completed(1, "E"), [*NUMPY, *others], ["tensorflow==2.5"])


@pytest.mark.parametrize(
    ("output", "detail"),
    [
        (
            "Traceback:\na.b.Error: x\n  raise KeyError: y\nException: z",
            "a.b.Error: x\nException: z",
        ),
        ("1\n2\n3\n4\n5\n6\n7", "2\n3\n4\n5\n6\n7"),
    ],
)
def test_a_failed_import_shows_its_exceptions_or_else_its_last_lines(output, detail):
    finding = unimportable.raw_error(PYTHON, Completed(-4, output))
    assert finding == error("tensorflow-broken", f"{PYTHON} ... SIGILL", "")
    assert finding.detail == detail


def test_an_old_libstdcxx_explains_a_failed_import():
    done = Completed(1, "ImportError: /env/lib/libstdc++.so.6: version `GLIBCXX_3.4.30' not found")
    expected = error("tensorflow-broken", "/env/lib ... GLIBCXX_3.4.30", "conda install")
    assert unimportable.raw_error(PYTHON, done) == expected


def test_a_repair_says_what_was_installed():
    after = [Distribution("numpy", "1.25.2", Path())]
    assert unimportable.repair_notice(NUMPY, after, CAPS) == Words("numpy 2.0 ... numpy 1.25.2")
    assert unimportable.repair_notice(NUMPY, NUMPY, {}) == Words("missing dependencies")


def test_a_downgrade_that_helps_is_given_as_a_command_for_pip_or_uv():
    expected = error("tensorflow-broken", f"{PYTHON} ... numpy 2.0", INSTALL, "E")
    assert diagnosis(PIP).fixed_by_downgrade(CAPS) == expected
    with_uv = f"`uv pip install --python {PYTHON} tensorflow==2.5`"
    assert diagnosis().fixed_by_downgrade({}) == error("tensorflow-broken", "missing", with_uv)
    assert "replaces numpy 2.0." in diagnosis().fixed_by_downgrade({}, ["numpy"]).message


@pytest.mark.parametrize(
    ("by_requirements", "by_lock", "cause", "fix"),
    [
        (True, True, "tensorflow.requirements", "tensorflow.requirements ... `numpy<=1.26`"),
        (False, True, "opbuild.lock", f"{INSTALL} ... `opbuild lock`"),
        (False, False, "local path", f"{INSTALL} ... loosen"),
    ],
)
def test_a_blocked_downgrade_names_what_blocks_it(by_requirements, by_lock, cause, fix):
    finding = diagnosis(PIP).downgrade_blocked(CAPS, by_requirements, by_lock)
    assert finding == error("tensorflow-broken", f"numpy 2.0 ... {cause}", fix)


def test_if_no_downgrade_helps_the_suspects_are_named():
    assert diagnosis().no_downgrade_helps([]) == unimportable.raw_error(PYTHON, Completed(1, "E"))
    expected = error("tensorflow-broken", "status 1 ... numpy 2.0 and h5py", "", "E")
    assert diagnosis().no_downgrade_helps(["numpy", "h5py"]) == expected
