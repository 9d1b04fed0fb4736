import signal

import pytest

from opbuild.config.schema import OpTable
from opbuild.diagnose import calls
from opbuild.engine import typed_json
from opbuild.model import Code, Failure
from opbuild.model.findings import exit_status
from opbuild.probe.checker.protocol import Coverage, Fault, LibraryCheck, OpCheck
from support.facts import Words, error, warning

NO_GPU = "has only a GPU kernel"
BUSY = "CUDA-capable device(s) is/are busy or unavailable"
NO_IMAGE = "no kernel image is available for execution on the device"


def table(**keys):
    return OpTable.model_construct(**keys)


def gaps(*ops, **keys):
    return calls.of_gaps(ops, table(**keys), "Lib")


def failure_for(answer, returncode=0):
    with pytest.raises(Failure) as raised:
        calls.valid_answer(answer, returncode, "the checker's output")
    (finding,) = raised.value.findings
    return finding


def test_an_answer_with_known_faults_is_valid():
    answer = LibraryCheck((OpCheck("Scale", faults=(Fault("leak", {"got": "1 KiB"}, ""),)),))
    assert calls.valid_answer(answer, 0, "") == answer


@pytest.mark.parametrize(
    "text",
    ["", '{"ops": [{"name": "Sca', '{"ops": 3}', '[[["Scale", [], [["no-such-kind", {}, ""]]]]]'],
)
def test_a_malformed_answer_is_opbuilds_own_error_and_blames_no_op(tmp_path, text):
    (tmp_path / "answer").write_text(text)
    finding = failure_for(typed_json.load(LibraryCheck, tmp_path / "answer"), 1)
    texts = ("Internal error ... status 1", "bug in opbuild", "the checker's output")
    assert finding == error("build-failed", *texts, op=None)


def test_a_checker_that_was_killed_has_probably_run_out_of_memory():
    assert failure_for(None, -signal.SIGKILL) == error("out-of-memory", fix="build.jobs=1")


def test_an_op_that_was_fully_checked_gets_no_finding():
    assert gaps(OpCheck("Scale", Coverage(("edges",), {"values": "no reference"}, ("CPU",)))) == []


def test_eight_ops_with_the_same_obstacle_share_one_warning_that_names_them_all():
    names = [f"Op{number}" for number in range(8)]
    others = OpCheck("Assign", obstacle="takes a reference")
    assert gaps(*(OpCheck(name, obstacle=NO_GPU) for name in names), others) == [
        warning("op-unchecked", " ... ".join([*names, f"each {NO_GPU}"]), op=None),
        warning("op-unchecked", "Assign ... it takes a reference", op="Assign"),
    ]


def test_the_entry_that_a_fix_suggests_silences_that_op_alone():
    ops = [OpCheck(name, obstacle=NO_GPU) for name in ("Blur", "Warp")]
    entry = gaps(*ops)[0].fix.split('"')[1]
    (finding,) = gaps(*ops, check_ignore=[entry])
    assert finding == warning("op-unchecked", "Warp was not called", op="Warp")
    assert gaps(*ops, check_ignore=[entry, finding.fix.split('"')[1]]) == []


def test_an_op_without_a_valid_input_quotes_its_error_and_asks_for_an_example():
    op = OpCheck("Scale", without_input={"CPU, T=int32": "1\n2\n3\n4"})
    (never,) = gaps(op)
    assert never == warning("op-unchecked", "for Scale, so", "examples ... [ops.Lib]", op="Scale")
    assert never.detail == "1\n2\n3"
    (partly,) = gaps(op._replace(coverage=Coverage(devices=("CPU",))))
    assert partly.message == Words("Scale on CPU, T=int32")


def test_an_op_that_crashed_during_the_search_is_unchecked_and_its_errors_come_first():
    op = OpCheck("Scale", faults=(Fault("crash", {}, ""),), without_input={"CPU": ""})
    assert gaps(op) == [warning("op-unchecked", fix="errors first ... provide ... examples")]


def test_a_reference_that_always_fails_is_a_warning_with_its_error():
    found = gaps(OpCheck("Scale", reference_error="TypeError: factor"), reference="ref.py")
    texts = ("Scale ... ref.py ... every input", "parameter", "TypeError: factor")
    assert found == [warning("op-unchecked", *texts, op="Scale")]


def test_an_error_in_the_checker_is_not_blamed_on_the_op():
    found = gaps(OpCheck("Scale", own_error="Traceback\nKeyError: 'T'"))
    assert found == [warning("op-unchecked", "in the checker", "bug in opbuild", "KeyError")]


def test_a_busy_gpu_is_one_error_for_all_ops_with_the_status_of_a_missing_tool():
    found = gaps(*(OpCheck(name, device_errors={"GPU": BUSY}) for name in ("Blur", "Warp")))
    texts = ("Blur and Warp ... GPU cannot be used", "CUDA_VISIBLE_DEVICES", BUSY)
    assert found == [error("device-unavailable", *texts)]
    assert exit_status(found) == 4


def test_a_library_without_code_for_the_gpu_is_told_to_add_a_compute_capability():
    found = gaps(OpCheck("Blur", device_errors={"GPU": NO_IMAGE}))
    assert found == [error("device-unavailable", "no code", "cuda.compute_capabilities", NO_IMAGE)]


def test_an_unavailable_device_is_ignored_only_by_its_own_code():
    op = OpCheck("Blur", device_errors={"GPU": BUSY})
    assert gaps(op, check_ignore=["Blur:op-unchecked"]) == [error("device-unavailable")]
    assert gaps(op, check_ignore=["Blur:device-unavailable"]) == []


def test_a_finding_is_ignored_by_its_op_and_its_code():
    ignoring = table(check_ignore=["Scale:call-crash", "Other:call-timeout"])
    assert calls.is_ignored("Scale", Code.CALL_CRASH, ignoring)
    assert not calls.is_ignored("Scale", Code.CALL_TIMEOUT, ignoring)


def test_a_file_that_cannot_be_used_is_an_error_with_the_end_of_its_traceback():
    facts = LibraryCheck((), {"examples": "1\n2\n3\n4\n5\n6\n7", "reference": "SyntaxError"})
    found = calls.of_users_files(facts, table(examples="e.py", reference="r.py"), "Lib")
    assert found == [
        error("config-invalid", "examples in e.py"),
        error("config-invalid", "reference in r.py", "", "SyntaxError"),
    ]
    assert found[0].detail.split() == list("234567")


def test_check_ignore_may_name_an_op_or_a_gradient_and_nothing_else():
    ignored = ["Scale:call-crash", "Foreign:gradient-wrong", "Scal:call-crash", "No:call-crash"]
    facts = LibraryCheck((OpCheck("Scale"),), unknown_gradients=("Foreign",))
    assert calls.of_users_files(facts, table(check_ignore=ignored), "Lib") == [
        warning("config-invalid", "[ops.Lib] names Scal", "Did you mean Scale?"),
        warning("config-invalid", "names No", ""),
    ]
