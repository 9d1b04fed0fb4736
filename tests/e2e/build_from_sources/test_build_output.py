"""A failed compile is explained by the compiler's own words, never by the source that it quotes."""

import subprocess

import pytest

from opbuild.diagnose.build_output import first_error, missing_header, tool_failure, warnings
from opbuild.engine.process import Completed
from support import toolbox

COMPILERS = [
    pytest.param(["g++"], id="gcc"),
    pytest.param(["g++", "-fdiagnostics-color=always"], id="gcc in colour"),
    pytest.param(["g++", "-fno-diagnostics-show-line-numbers"], id="gcc without margin"),
    pytest.param(["clang++"], id="clang", marks=pytest.mark.clang),
]
# Each of these is evidence of some cause, where a tool says it.
PHRASES = [
    "cc1plus: out of memory allocating 64 bytes",
    "g++: fatal error: Killed signal terminated program cc1plus",
    "virtual memory exhausted: Cannot allocate memory",
    "C++ versions less than C++17 are not supported",
    "'is_same_v' is not a member of 'std'",
    "no member named 'error_message'",
    "cannot find -lfoo",
]


@pytest.fixture(params=COMPILERS)
def compile_text(request, tmp_path):
    compiler, *flags = request.param

    def run(text, name="op.cc"):
        (tmp_path / name).write_text(text)
        argv = [toolbox.compiler(compiler), *flags, "-fsyntax-only", name]
        done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
        return Completed(done.returncode, done.stderr)

    return run


def verdict(done):
    assert not done.ok
    finding = tool_failure("Compiling", done)
    return finding.code.value, finding.fix


@pytest.mark.parametrize(
    "template",
    ['int x = "{}" + ;', "/*\n{} */ int x = ;", '#error "{}"', 'static_assert(false, "{}");'],
    ids=["string", "comment", "#error", "static_assert"],
)
def test_the_users_text_is_no_evidence(compile_text, template):
    for phrase in PHRASES:
        assert verdict(compile_text(template.format(phrase))) == ("build-failed", ""), phrase


@pytest.mark.parametrize("name", ["out of memory allocating 64 bytes.cc", "cannot find -lfoo.cc"])
def test_a_files_name_is_no_evidence(compile_text, name):
    assert verdict(compile_text("void f() { int x = ; }", name)) == ("build-failed", "")


def test_an_error_quoted_in_a_warning_is_not_the_first_error(compile_text):
    done = compile_text('#warning "b.cc:9: error: no"\nint x = ;')
    assert tool_failure("Compiling", done).detail.startswith("op.cc:2:")


def test_a_warning_quoted_in_a_warning_is_not_counted(compile_text):
    done = compile_text('#warning "b.cc:9: warning: no"\n')
    (finding,), from_tensorflow = warnings("op.cc", done.output, ("/tensorflow/",))
    assert (finding.message, from_tensorflow) == ("Compiling op.cc gave 1 warning.", 0)


def test_the_compilers_own_words_are_evidence(compile_text, tmp_path):
    assert missing_header(first_error(compile_text('#include "ab sent.h"').output)) == "ab sent.h"
    assert "message()" in verdict(compile_text("struct S {} s; int x = s.error_message();"))[1]

    header = tmp_path / "absl/base/policy_checks.h"
    header.parent.mkdir(parents=True)
    header.write_text('#error "C++ versions less than C++17 are not supported."')
    assert verdict(compile_text('#include "absl/base/policy_checks.h"'))[0] == "std-mismatch"


def test_source_that_is_quoted_with_only_a_caret_is_no_evidence():
    output = f"op.cc:2:55: error: expected expression\n{PHRASES[0]} */ int x = ;\n{' ' * 54}^\n"
    assert verdict(Completed(1, output)) == ("build-failed", "")


def test_a_flag_in_bazels_account_of_a_command_is_no_evidence():
    output = "ERROR: BUILD:1:1: Compiling a.cc failed: (Exit 1): gcc '-DA=failed: (Killed)'\n"
    assert verdict(Completed(1, output)) == ("build-failed", "")


@pytest.mark.parametrize(
    "line",
    [
        "g++: fatal error: Killed signal terminated program cc1plus",
        "gcc: internal compiler error: Killed (program cc1plus)",
        "clang++: error: unable to execute command: Killed",
        "collect2: fatal error: ld terminated with signal 9 [Killed]",
        "virtual memory exhausted: Cannot allocate memory",
        "cc1plus: out of memory allocating 65536 bytes after a total of 131072 bytes",
        "LLVM ERROR: out of memory",
        "ERROR: /w/BUILD:1:11: Compiling a.cc failed: (Killed): gcc failed: error executing",
        "java.lang.OutOfMemoryError: Java heap space",
        "FATAL: bazel ran out of memory and crashed. Printing stack trace:",
        "Server terminated abruptly (error code: 14, error message: 'Socket closed')",
    ],
)
def test_a_tool_that_ran_out_of_memory(line):
    finding = tool_failure("Compiling", Completed(1, f"10%\r20%\r\n{line}\r\n"))
    assert (finding.code.value, finding.detail) == ("out-of-memory", line)


@pytest.mark.parametrize(
    "error",
    [
        "\u2018is_same_v\u2019 is not a member of \u2018std\u2019",
        "no template named 'is_same_v' in namespace 'std'",
    ],
)
def test_a_standard_that_is_too_old(error):
    assert verdict(Completed(1, f"a.h:1:2: error: {error}\n"))[0] == "std-mismatch"
