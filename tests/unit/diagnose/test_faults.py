import ast
from collections import defaultdict
from functools import cache
from pathlib import Path
from signal import SIGABRT, SIGBUS, SIGFPE, SIGSEGV

import pytest

from opbuild.diagnose import faults
from opbuild.model import Code, Finding
from opbuild.model.findings import CHECK_CODES
from opbuild.probe import checker
from opbuild.probe.checker.protocol import Death, Fault
from support.facts import Words, error

WARNINGS = ("variable-shared", "never-varies", "gradient-nan-at-kink", "xla-unsupported")
CALL = "Scale(\n    x=[],\n    n=1,\n)"
OF_A_MISMATCH = {"output", "expected", "got"}
KINDS_OF_CODE = {
    "call-crash": "crash overflow",
    "call-failed": "example-raises not-constructed",
    "call-timeout": "timeout",
    "gradient-wrong": "gradient gradient-shape gradient-raises gradient-raises-in-graph "
    "gradient-raises-for-batch gradient-graph gradient-types",
    "input-modified": "input-modified",
    "memory-error": "reads-outside writes-outside",
    "memory-leak": "leak leak-of-files",
    "output-unset": "output-missing output-unwritten output-garbage",
    "result-differs": "repeats graph threads devices concurrency types xla",
    "shape-wrong": "shape shape-of-unknown shape-refuses shape-refuses-batch output-dtype",
    "value-wrong": "values values-count",
}


@cache
def violations():
    """Return (kind, names of facts) for each way in which a property's test raises a violation.

    The properties import TensorFlow, so this reads their source. A kind may be passed down
    through several functions, and each of them may add facts.
    """
    calls_of = defaultdict(list)
    for file in (Path(checker.__file__).parent / "properties").glob("*.py"):
        for function in ast.parse(file.read_text()).body:
            for node in ast.walk(function) if isinstance(function, ast.FunctionDef) else ():
                if isinstance(node, ast.Call):
                    name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
                    calls_of[name].append((node, function))

    def follow(name, position, facts, default=None):
        for call, caller in calls_of[name]:
            keywords = {each.arg: each.value for each in call.keywords}
            kind = keywords.pop("kind", call.args[position] if call.args[position:] else default)
            known = facts | keywords.keys() - {None}
            if None in keywords:  # The facts are in a dict, as in `**texts`.
                dicts = [node for node in ast.walk(caller) if isinstance(node, ast.Dict)]
                known |= {key.value for node in dicts for key in node.keys}
            if isinstance(kind, ast.Constant):
                yield kind.value, known
                continue
            parameters = [each.arg for each in caller.args.args]
            defaults = dict(zip(parameters[::-1], caller.args.defaults[::-1], strict=False))
            inherited = defaults.get(kind.id)
            yield from [(inherited.value, known)] if inherited else []
            yield from follow(caller.name, parameters.index(kind.id), known, inherited)

    roots = {"Violation": set(), "violation": OF_A_MISMATCH, "require_agreement": OF_A_MISMATCH}
    return [each for name, facts in roots.items() for each in follow(name, 0, facts)]


def fault(kind, facts=(), **changes):
    return Fault(kind, dict(facts), CALL, **{"script": "pass", **changes})


def finding(kind, facts=(), **changes):
    return faults.finding_of("Scale", fault(kind, facts, **changes), 7)


def crash(output="", last_words="", returncode=-SIGABRT, activity="eager", **changes):
    return finding("crash", death=Death(activity, returncode, output, last_words), **changes)


def test_every_kind_of_violation_has_a_wording_and_every_wording_is_used():
    assert {kind for kind, _ in violations()} | {"crash", "timeout"} == faults.WORDINGS.keys()


def test_every_violation_has_the_facts_for_its_wording_and_its_values_are_shown():
    for kind, names in violations():
        facts = {name: f"<{name}>" for name in names}
        if names & {"input", "output"}:  # The checker reports the position as a name.
            facts["tensor"] = "<tensor>"
        found = finding(kind, facts)
        assert (found.op, found.detail) == ("Scale", CALL), kind
        assert found.is_error == (kind not in WARNINGS)
        for name in facts.keys() & {"tensor", "expected", "got"}:
            assert facts[name] in found.message, kind


def test_each_kind_has_the_code_that_users_scripts_expect_and_check_ignore_takes():
    for code, kinds in KINDS_OF_CODE.items():
        assert {faults.WORDINGS[kind].code for kind in kinds.split()} == {code}
    assert {wording.code for wording in faults.WORDINGS.values()} <= set(CHECK_CODES)


def test_the_headline_names_the_attribute_that_the_fault_needs():
    facts = {"tensor": "y[0]", "expected": "2.0", "got": "3.0"}
    found = finding("values", facts, circumstances=("an empty tensor for x", "keep=True"))
    assert found.message == (
        "Output y[0] of Scale with an empty tensor for x and keep=True is 3.0, "
        "but the reference gives 2.0."
    )


def test_a_read_out_of_bounds_is_not_advised_to_become_stateful():
    found = finding("reads-outside", {"tensor": "x"})
    assert found == error("memory-error", "outside its input x", "OP_REQUIRES ... asan")
    assert "SetIsStateful" not in found.fix


def test_a_fix_that_offers_check_ignore_gives_the_entry():
    found = finding("output-unwritten", {"tensor": "y", "got": "1 of 2"})
    assert '"Scale:output-unset"' in found.fix


def test_an_ops_error_is_cut_to_three_lines_and_its_braces_stay_text():
    found = finding("example-raises", {"got": "{op} {0}\n2\n3\n4"})
    assert found.message.endswith(": {op} {0}\n2\n3")


def test_a_timeout_gives_the_limit_and_how_to_raise_it():
    found = finding("timeout", death=Death("eager", None, "", ""), circumstances=("n=-1",))
    assert found == error("call-timeout", "Scale ... 7 s with n=-1", "OPBUILD_CALL_TIMEOUT")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"activity": "shapes"}, "shape function of Scale"),
        ({"activity": "graph"}, "graph, Scale"),
        ({"activity": "xla"}, "XLA, Scale"),
        ({"activity": "concurrent"}, "several threads"),
        ({"activity": "gradient"}, "gradient of Scale"),
        ({"returncode": -SIGSEGV}, "SIGSEGV"),
        ({"returncode": 0}, "status 0"),
        ({"follows_a_call": True}, "after another call"),
        ({"script": None}, "did not show the fault"),
    ],
)
def test_a_circumstance_of_a_crash_is_mentioned_only_if_it_applies(changes, words):
    assert crash(**changes).message == Words(words)
    assert crash().message != Words(words)


@pytest.mark.parametrize(
    ("changes", "fix"),
    [
        ({"output": "free(): invalid pointer"}, "buffer ... --profile asan"),
        ({"output": "corrupted size vs. prev_size"}, "buffer"),
        ({"output": "free(): invalid pointer", "activity": "concurrent"}, "mutex"),
        ({"output": "Check failed: size >= 0", "activity": "oversized"}, "int64_t"),
        ({"output": "terminate called after throwing"}, "exceptions ... OP_REQUIRES"),
        ({"output": "Check failed: a", "circumstances": ("no x",)}, "OP_REQUIRES"),
        ({"output": "Non-OK-status: a", "circumstances": ("no x",)}, "OP_REQUIRES"),
        ({"output": "Check failed: dtype() == expected_dtype"}, ""),
        ({"returncode": -SIGSEGV}, "opbuild check --profile asan"),
        ({"returncode": -SIGBUS}, "asan"),
        ({"returncode": -SIGFPE}, "divides an integer by zero"),
        ({"circumstances": ("no x",)}, ""),
    ],
)
def test_the_fix_for_a_crash_follows_from_how_the_process_died(changes, fix):
    assert crash(**changes) == error("call-crash", fix=fix)


def test_a_negative_size_that_the_call_itself_passed_is_no_overflow():
    death = Death("eager", -SIGABRT, "Check failed: size >= 0 (-2147483647 vs. 0)", "")
    passed = Fault("crash", {}, "Scale(n=-2147483647)", ("n=-2147483647",), death=death)
    assert faults.finding_of("Scale", passed, 7).fix == Words("OP_REQUIRES")


def test_a_crash_shows_its_last_words_or_else_three_lines_of_its_output():
    assert crash("fatal\ntrace", "fatal").detail == f"{CALL}\nfatal"
    assert crash("1\n2\n3\n4").detail == f"{CALL}\n2\n3\n4"
    assert crash().detail == CALL


def test_an_example_that_misses_a_file_needs_an_absolute_path():
    for got in ("a not found", "No such file", "cannot open", "Could not open", "failed to open"):
        assert "absolute" in finding("example-raises", {"got": got}).fix
        assert finding("not-constructed", {"got": got}).fix == ""
    assert finding("example-raises", {"got": "x must be a vector"}).fix == ""


def test_a_sanitizers_report_names_the_call():
    assert faults.call_phrase("Scale", fault("crash")) == "a call of Scale"
    assert faults.call_phrase("Scale", fault("crash", circumstances=("n=0",))).endswith("with n=0")
    report = Finding(Code.MEMORY_ERROR, "Overflow.", detail="a.cc:3")
    expected = error("memory-error", "Overflow.", "", f"a.cc:3\n{CALL}", op="Scale")
    assert faults.with_call_arguments("Scale", fault("crash"), report) == expected


def test_any_message_is_only_a_comment_in_the_script():
    message = "coding: \xe9\nfirst()\rsecond()\0" + " word" * 40
    text = faults.script_text(Finding(Code.CALL_CRASH, message), "run()")
    assert ast.unparse(ast.parse(text.encode("ascii"))) == "run()"
    assert "# call-crash: coding: \\xe9 first()" in text
    assert max(map(len, text.splitlines())) <= 100


def test_a_fault_of_a_gpu_kernel_names_the_gpu_once():
    reads = finding("reads-outside", {"tensor": "x"}, device="GPU", circumstances=("n=0",))
    assert "its input x on the GPU with n=0:" in reads.message
    facts = {"tensor": "y", "expected": "1", "got": "2", "device": "GPU"}
    assert finding("devices", facts, device="GPU").message.count("GPU") == 1


def test_the_advice_for_a_gpu_kernel_is_about_the_gpu():
    assert "thread" in finding("reads-outside", {"tensor": "x"}, device="GPU").fix
    assert "asan" in finding("reads-outside", {"tensor": "x"}).fix
    assert "compute-sanitizer" in crash("CUDA_ERROR_ILLEGAL_ADDRESS", device="GPU").fix
    assert "HostMemory" in crash(returncode=-SIGSEGV, device="GPU").fix
    assert "HostMemory" not in crash(returncode=-SIGSEGV).fix


def test_other_crashes_keep_their_own_advice():
    assert "compute-sanitizer" not in crash("load of misaligned address").fix
    on_a_gpu = {"returncode": -SIGSEGV, "device": "GPU"}
    assert "mutex" in crash(activity="concurrent", **on_a_gpu).fix
    assert "twice" in crash("free(): invalid", "free(): invalid", **on_a_gpu).fix
    assert "GPU" not in crash(activity="shapes", **on_a_gpu).full_text
