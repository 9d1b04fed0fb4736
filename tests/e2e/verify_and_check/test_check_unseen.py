"""`check` on two sets of realistic ops, whose authors had not seen the checker."""

import pytest

from support import corpus
from support.toolbox import NEW, OLD

pytestmark = [
    pytest.mark.tensorflow,
    pytest.mark.full,
    pytest.mark.parametrize(("name", "release"), [("unseen", OLD), ("second", NEW)], ids=str),
]

# Their races need two idle cores, which a test cannot count on.
FOUND_ONLY_ON_AN_IDLE_MACHINE = {"PixelConfusion", "PillarSum"}


def test_each_fault_draws_a_finding(project, name, release):
    corpus.declare(project, release, f"{name}_faulty")
    found = corpus.findings_by_op(project.opbuild("check", status=3))
    planted = corpus.planted(f"{name}_faulty")
    assert len(planted) == 20
    assert set(found) | (FOUND_ONLY_ON_AN_IDLE_MACHINE & set(planted)) == set(planted)
    assert all(each["code"] != "op-unchecked" for findings in found.values() for each in findings)


def test_no_healthy_op_draws_a_finding(project, name, release):
    corpus.declare(project, release, f"{name}_healthy")
    assert corpus.findings_by_op(project.opbuild("check")) == {}
