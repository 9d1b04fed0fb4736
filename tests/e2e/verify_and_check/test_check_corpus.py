"""`check` finds each planted fault with no examples, and nothing in healthy ops."""

import json

import pytest

from support import corpus
from support.matrix import matrix
from support.project import Project
from support.toolbox import NEW, OLD

pytestmark = pytest.mark.tensorflow

RELEASES = {str(release): release for release in (OLD, NEW)}
PLANTED = corpus.planted("faulty")
ONLY_THE_SANITIZER_SEES = {op for op, code in PLANTED.items() if code == "memory-error"}
# The default tier runs one script for each way in which a script can fail.
SAMPLE = {"NoRankCheck", "ZeroStep", "SwappedShape", "NoUpstream"}


@pytest.fixture(scope="module", params=matrix("faulty", RELEASES, slower=NEW))
def faulty(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("faulty"))
    project.env["OPBUILD_CALL_TIMEOUT"] = "3"
    corpus.declare(project, request.param, "faulty")
    return project, project.opbuild("check", status=3)


def test_each_planted_fault_is_found(faulty):
    _, result = faulty
    found = corpus.findings_by_op(result)
    missed = {op for op, code in PLANTED.items() if code not in json.dumps(found.get(op))}
    assert missed == ONLY_THE_SANITIZER_SEES
    assert set(corpus.checked_by_op(result)) == set(PLANTED)


def test_a_fault_draws_one_finding_unless_it_reads_out_of_bounds(faulty):
    found = corpus.errors_by_op(faulty[1])
    assert {op for op in found if len(found[op]) > 1} <= {"WildGather", "UncheckedAdd"}


def test_a_finding_has_the_smallest_input_and_what_was_expected(faulty):
    _, result = faulty
    text = result.finding("shape-wrong", "SwappedShape")
    assert "output y is [2, 1], but the kernel produces [1, 2]" in text
    assert "x=tf.constant([[0.91], [0.46]], tf.float32)" in text
    text = result.finding("gradient-wrong", "DoubledGradient")
    assert "is 5.171, but finite differences give 2.586" in text
    assert "with divisor=0" in result.finding("call-crash", "ZeroDivisor")
    assert "4194304" in result.finding("call-crash", "CrashesByChance")
    assert "tf.float64" in result.finding("call-crash", "WrongTemplate")
    assert "access denied" in result.finding("op-unchecked", "Password")


@pytest.mark.parametrize(
    "op",
    [
        pytest.param(op, marks=[] if op in SAMPLE else [pytest.mark.full])
        for op, code in PLANTED.items()
        if code not in ("memory-error", "op-unchecked")
    ],
)
def test_the_script_fails_as_its_finding_says(faulty, op):
    project, result = faulty
    for finding in corpus.errors_by_op(result)[op]:
        corpus.run_script(project, finding)


@pytest.mark.parametrize("release", matrix("healthy", RELEASES, slower=NEW))
def test_healthy_ops_draw_nothing(project, release):
    corpus.declare(project, release, "healthy")
    result = project.opbuild("check")
    assert corpus.findings_by_op(result) == {}
    checked = corpus.checked_by_op(result)
    assert len(checked) >= 20
    for op in ("Kink", "NanForNegatives", "Affine", "SumOfList", "ParallelSum", "Forwards"):
        assert {"concurrency", "gradient", "repeats", "graph", "threads"} <= set(checked[op])
    assert checked["RandomDrop"] == ["edges", "inputs", "leaks", "outputs", "shapes"]
    assert checked["NoOutput"] == ["edges", "inputs", "leaks"]
    left_out = corpus.not_checked_by_op(result)
    assert left_out["RandomDrop"]["repeats"] == "the op is stateful"
    assert left_out["Cubic"]["gradient"] == "no gradient is registered"
    assert "no rank" in left_out["Affine"]["shapes"]


@pytest.mark.full
@pytest.mark.parametrize("release", matrix("later", RELEASES, slower=NEW))
def test_the_later_faults_are_found_and_their_scripts_fail(project, release):
    corpus.declare(project, release, "later")
    found = corpus.errors_by_op(project.opbuild("check", status=3))
    codes = {op: findings[0]["code"] for op, findings in found.items()}
    assert codes == corpus.planted("later")
    for findings in found.values():
        corpus.run_script(project, findings[0])
