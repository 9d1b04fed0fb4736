import signal
from typing import get_args

import pytest

from opbuild.config.schema import OpTable
from opbuild.diagnose import calls
from opbuild.model import Code, Finding
from opbuild.model.checks import Fault, FaultKind, LibraryCheck, OpCheck
from support.facts import Words, error, warning

CALL = "Scale(\n    x=[],\n    n=1,\n)"
KINDS = {
    "crash": ("call-crash", "Scale ... with no x ... status 0", ""),
    "timeout": ("call-timeout", "Scale ... 7 s with no x", "OPBUILD_CALL_TIMEOUT"),
    "example-raises": ("call-failed", "Scale ... examples ... GOT", ""),
    "not-constructed": ("call-failed", "Scale ... constructed ... GOT", ""),
    "shape": ("shape-wrong", "Scale ... y ... WANTED with no x ... GOT", ""),
    "shape-of-unknown": ("shape-wrong", "unknown ... Scale ... y ... WANTED ... GOT", "-1"),
    "shape-refuses": ("shape-wrong", "Scale ... tf.function ... GOT", ""),
    "output-missing": ("output-unset", "Scale ... y with no x", "Allocate"),
    "output-unwritten": ("output-unset", "y ... Scale ... GOT ... no x", '"Scale:output-unset"'),
    "output-garbage": ("output-unset", "Scale ... y ... no x ... WANTED ... GOT", ""),
    "input-modified": ("input-modified", "Scale ... y", "forward_input_or_allocate_output"),
    "repeats": ("result-differs", "y ... Scale ... WANTED ... GOT", "SetIsStateful"),
    "graph": ("result-differs", "y ... Scale ... WANTED ... eager ... GOT ... graph", ""),
    "threads": ("result-differs", "y ... Scale ... WANTED ... one thread ... GOT", ""),
    "devices": ("result-differs", "y ... Scale ... WANTED ... CPU ... GOT ... GPU", ""),
    "gradient": ("gradient-wrong", "Scale ... y ... GOT ... WANTED", '"Scale:gradient-wrong"'),
    "gradient-shape": ("gradient-wrong", "Scale ... y ... GOT ... WANTED", ""),
    "gradient-raises": ("gradient-wrong", "Scale ... GOT", ""),
}


def fault(kind="crash", **changes):
    return Fault(kind, ("x=[]", "n=1"), **{"script": "pass", **changes})


def finding(kind="crash", **changes):
    return calls.of_fault("Scale", fault(kind, **changes), 7)


@pytest.mark.parametrize("kind", get_args(FaultKind))
def test_each_kind_of_fault_has_its_code_and_its_facts(kind):
    found = finding(kind, device="GPU", label="no x", tensor="y", expected="WANTED", got="GOT")
    assert found == error(*KINDS[kind], op="Scale")
    assert found.detail == (f"{CALL}\nGOT" if kind == "crash" else CALL)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"mode": "shapes"}, "shape function of Scale"),
        ({"mode": "graph"}, "graph, Scale"),
        ({"mode": "gradient"}, "gradient of Scale"),
        ({"returncode": -signal.SIGABRT}, "SIGABRT"),
        ({"follows_a_call": True}, "after another call"),
        ({"script": None}, "did not show the fault"),
        ({"label": "no x"}, "crashes with"),
    ],
)
def test_a_circumstance_is_mentioned_only_if_it_applies(changes, words):
    assert finding(**changes).message == Words(words)
    assert finding().message != Words(words)


@pytest.mark.parametrize(
    ("changes", "fix"),
    [
        ({"output": "free(): invalid pointer", "returncode": -11}, "buffer ... --profile asan"),
        ({"output": "malloc(): invalid size"}, "buffer"),
        ({"output": "realloc(): invalid size"}, "buffer"),
        ({"output": "corrupted size"}, "buffer"),
        ({"output": "Check failed: a", "label": "no x"}, "OP_REQUIRES"),
        ({"output": "Non-OK-status: a", "label": "no x"}, "OP_REQUIRES"),
        ({"output": "Check failed: a"}, ""),
        ({"returncode": -signal.SIGSEGV}, "opbuild check --profile asan"),
        ({"returncode": -signal.SIGBUS}, "asan"),
        ({"returncode": -signal.SIGFPE}, "asan"),
        ({"returncode": -signal.SIGABRT, "label": "no x"}, ""),
    ],
)
def test_the_fix_for_a_crash_follows_from_how_the_process_died(changes, fix):
    assert finding(**changes) == error("call-crash", fix=fix)


def test_only_three_lines_of_a_cause_are_shown():
    assert finding(output="1\n2\n3\n4").detail == f"{CALL}\n2\n3\n4"
    assert finding(output="trace", got="fatal").detail == f"{CALL}\nfatal"
    assert finding().detail == CALL
    assert finding("example-raises", got="1\n2\n3\n4").message.endswith(" 1\n2\n3")


def test_an_example_that_misses_a_file_needs_an_absolute_path():
    for got in ("a not found", "No such file", "cannot open", "Could not open", "failed to open"):
        assert "absolute" in finding("example-raises", got=got).fix
        assert finding("not-constructed", got=got).fix == ""


def test_a_sanitizers_report_names_the_call():
    assert calls.call_phrase("Scale", fault()).endswith("Scale")
    assert calls.call_phrase("Scale", fault(label="no x")).endswith("Scale with no x")
    report = Finding(Code.MEMORY_ERROR, "Overflow.", detail="a.cc:3")
    expected = error("memory-error", "Overflow.", "", f"a.cc:3\n{CALL}", op="Scale")
    assert calls.with_call_arguments("Scale", fault(), report) == expected


def test_an_op_that_was_not_fully_checked_is_a_warning():
    def unchecked(**facts):
        return calls.of_unchecked(OpCheck("Scale", **facts), "Lib")

    assert unchecked(checked=("shape",)) is None
    texts = ("Scale ... it is odd", '"Scale:op-unchecked"')
    assert unchecked(obstacle="it is odd") == warning("op-unchecked", *texts, op="Scale")
    errors = {"CPU": "1\n2\n3\n4", "GPU": "5"}
    never = unchecked(unchecked=errors)
    assert never == warning("op-unchecked", "Scale.", "examples ... [ops.Lib]", op="Scale")
    assert never.detail == "1\n2\n3"
    assert unchecked(unchecked=errors, checked=("shape",)).message == Words("Scale on CPU and GPU")


def test_mistakes_in_the_users_files_and_settings_are_reported():
    ignored = ["Scale:call-crash", "Scal:call-crash", "Nothing:call-crash"]
    table = OpTable.model_construct(gradient="g.py", examples="e.py", check_ignore=ignored)
    facts = LibraryCheck((OpCheck("Scale"),), {"gradient": "1\n2\n3\n4\n5\n6\n7", "examples": "E"})
    findings = calls.of_users_files(facts, table, "Lib")
    assert findings == [
        error("gradient-wrong", "g.py"),
        error("config-invalid", "e.py", "", "E"),
        warning("config-invalid", "[ops.Lib] ... Scal", "Scale"),
        warning("config-invalid", "Nothing", ""),
    ]
    assert findings[0].detail.split() == list("234567")
    assert calls.of_users_files(LibraryCheck((), {}), OpTable.model_construct(), "Lib") == []


def test_a_finding_is_ignored_by_its_op_and_its_code():
    table = OpTable.model_construct(check_ignore=["Scale:call-crash", "Other:call-timeout"])
    assert calls.is_ignored(finding("crash"), table)
    assert not calls.is_ignored(finding("timeout"), table)


def test_a_script_has_the_finding_as_an_ascii_comment_below_its_second_line():
    text = calls.script_text(Finding(Code.CALL_CRASH, "coding: \xe9" + " word" * 40), "run()")
    *comments, script = text.splitlines()
    assert script == "run()"
    assert comments[2].startswith("# call-crash: coding: \\xe9 word")
    assert all(line.startswith("#") and len(line) <= 100 for line in comments)
