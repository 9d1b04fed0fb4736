"""`check` finds the faults that show only in a model, and passes their healthy twins."""

import re

import pytest

from support import corpus
from support.matrix import matrix
from support.project import Project
from support.toolbox import NEW, OLD, OLDEST_PYTHON

pytestmark = pytest.mark.tensorflow

RELEASES = {str(release): release for release in (OLD, NEW)}
PLANTED = corpus.planted("training_faulty")
# The default tier runs a script with several programs, one with handles and one with a reference.
SAMPLE = {"MemberScratch", "OpenOverwrites", "TruncatingFloor"}


@pytest.fixture(scope="module", params=matrix("training", RELEASES, slower=NEW))
def faulty(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("training"))
    corpus.declare(project, request.param, "training_faulty")
    return project, project.opbuild("check", status=3)


def codes_by_op(result):
    errors = corpus.errors_by_op(result)
    return {op: [finding["code"] for finding in findings] for op, findings in errors.items()}


def test_each_fault_draws_one_error_with_its_code(faulty):
    assert codes_by_op(faulty[1]) == {op: [code] for op, code in PLANTED.items()}


@pytest.mark.parametrize(
    ("op", "words"),
    [
        ("MemberScratch", "when several threads call the kernel at once"),
        ("StaticScratch", "when two of its kernels run at once"),
        ("SumInHalf", "in float32, and 2048 in float16"),
        ("SquareInHalf", "and inf in float16"),
        ("FloatOnlyGradient", "with T=float16 raises"),
        ("StaticBatchGradient", "if the batch size is unknown"),
        ("LeaksScratch", "by about 16 KiB with each call"),
        ("IntSize", "Compute sizes as int64_t"),
        ("IntScratchSize", "Compute sizes as int64_t"),
        ("ReusesOutput", "when the op is called again"),
        ("LosesUpdates", "after as many calls from several threads"),
        ("LeaksFile", "files open"),
        ("IgnoresKeepDims", "with keep_dims=True"),
        ("GatherAtSize", "reads outside its input x"),
        ("OpenOverwrites", "Two calls of OpenOverwrites give the same resource"),
    ],
)
def test_a_finding_names_the_cause(faulty, op, words):
    assert words in faulty[1].finding(PLANTED[op], op)


def test_a_read_out_of_bounds_is_not_blamed_on_missing_state(faulty):
    assert "SetIsStateful" not in faulty[1].finding("memory-error", "ShiftsPastEnd")


def test_two_long_strings_are_shown_where_they_differ(faulty):
    text = faulty[1].finding("result-differs", "NumberedBanner")
    first, second = re.findall(r"\.\.\.b'-+(\w+)'", text)
    assert first != second


def test_an_op_that_crashes_in_the_search_is_also_reported_as_unchecked(faulty):
    assert "NDIMS == dims()" in faulty[1].finding("op-unchecked", "AssumesRankNine")
    assert corpus.checked_by_op(faulty[1])["AssumesRankNine"] == []


@pytest.mark.parametrize(
    "op", [pytest.param(op, marks=[] if op in SAMPLE else [pytest.mark.full]) for op in PLANTED]
)
def test_the_script_fails_as_its_finding_says(faulty, op):
    project, result = faulty
    (finding,) = corpus.errors_by_op(result)[op]
    corpus.run_script(project, finding)


@pytest.mark.parametrize("release", matrix("twins", RELEASES, slower=NEW))
def test_the_healthy_twins_draw_nothing_and_get_the_checks_that_their_twins_fail(project, release):
    corpus.declare(project, release, "training_healthy")
    result = project.opbuild("check")
    assert result.document["findings"] == []
    checked = corpus.checked_by_op(result)
    twins = {
        "concurrency": ["LockedScratch", "ThreadScratch", "StaticLock", "TableFind"],
        "types": ["Twice", "SumInDouble", "SquareInDouble"],
        "leaks": ["FreesScratch", "BoundedCache", "ChannelEnqueue", "TableInsert"],
        "gradient": [
            "ComplexSquare",
            "Twice",
            "DynamicBatchGradient",
            "ReducedBias",
            "MirroredFilter",
        ],
        "values": ["PassAll", "UnstableSort", "RoundTo", "ClampedRoot", "GatherBelowSize"],
        "handles": ["RecordsNext"],
        "outputs": ["SizedByAttrs", "AllocatesFirst", "MaxKeepsOld", "ListReversed"],
    }
    missing = [
        (check, op) for check, ops in twins.items() for op in ops if check not in checked[op]
    ]
    assert missing == []
    assert not {"types", "values", "gradient", "xla", "devices"} & set(checked["FreesScratch"])


@pytest.mark.full
def test_it_works_on_the_oldest_python(project):
    corpus.declare(project, OLDEST_PYTHON, "training_faulty")
    result = project.opbuild("check", status=3)
    assert codes_by_op(result) == {op: [code] for op, code in PLANTED.items()}
    for op in SAMPLE:
        corpus.run_script(project, corpus.errors_by_op(result)[op][0])


@pytest.mark.full
def test_an_xla_kernel_must_agree_with_the_ordinary_one(project):
    corpus.declare(project, NEW, "xla", corpus.XLA_KEYS)
    result = project.opbuild("check", status=3)
    assert codes_by_op(result) == {"CompiledAsSum": ["result-differs"]}
    assert "xla" in corpus.checked_by_op(result)["CompiledSquare"]
    corpus.run_script(project, corpus.errors_by_op(result)["CompiledAsSum"][0])


@pytest.mark.full
def test_ops_with_only_gpu_kernels_share_one_warning_on_a_cpu(project):
    corpus.declare(project, OLD, "gpu_only", "[cuda]\nenabled = true\n")
    result = project.opbuild("check", env={"CUDA_VISIBLE_DEVICES": "-1"})
    assert [finding["code"] for finding in result.document["findings"]] == ["op-unchecked"]
    assert "GpuOnlyH were not called, because each has kernels only for GPU" in result.stderr
