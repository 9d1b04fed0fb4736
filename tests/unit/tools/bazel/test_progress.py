"""The progress that a heartbeat shows. The lines have the form that Bazel 4 and 7 print."""

from opbuild.tools.bazel.progress import Progress


def shown(*lines):
    progress = Progress()
    return [(str(progress), progress.count) for line in lines if progress.read(line)]


def test_a_phase_has_no_count():
    assert shown("Analyzing: target //a:b (3 packages loaded)") == [("Analyzing", None)]


def test_a_single_action_is_named():
    line = "[1,234 / 7,597] Compiling a.cc; 3s local"
    assert shown(line) == [(line, (1234, 7597))]


def test_of_several_actions_the_oldest_is_named_with_its_age():
    lines = ["[41 / 97] 3 actions, 2 running", "    Compiling a b.cc; 290s local ..."]
    assert shown(*lines) == [("[41 / 97] Compiling a b.cc; 290s local", (41, 97))]


def test_a_compilers_indented_output_is_not_an_action():
    assert shown("a.cc:3:1: warning: unused", "    int unused;") == []


def test_a_failed_action_shows_while_the_build_keeps_going():
    failure = "ERROR: /tree/BUILD:5:1: Compiling a.cc failed: (Exit 1): gcc failed: error executing"
    assert shown(failure, "[5 / 9] Compiling b.cc; 1s local") == [
        ("[5 / 9] 1 failed; Compiling b.cc; 1s local", (5, 9))
    ]


def test_the_first_failure_is_kept_with_its_errors_and_without_its_command():
    failed = "ERROR: /tree/BUILD:5:1: Compiling a.cc failed"
    error = "a.cc:1:16: error: 'nope' undeclared"
    progress = Progress()
    for line in [f"{failed}: (Exit 1): gcc failed: gcc -O2", "", error, "[5 / 9] b", "other"] * 2:
        progress.read(line)
    assert (progress.failures, progress.first_failure) == (2, [failed, error])
