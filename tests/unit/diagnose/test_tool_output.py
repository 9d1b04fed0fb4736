import pytest

from opbuild.diagnose.tool_output import Diagnostic, ParsedOutput

ERROR = "a.cc:3:1: error: bad"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (ERROR, Diagnostic("a.cc", "error", "error: bad")),
        ("my dir/a.h:31: note: here", Diagnostic("my dir/a.h", "note", "note: here")),
        ("a.cu(31): warning #177-D: x", Diagnostic("a.cu", "warning", "warning #177-D: x")),
        ("a.cc:31:12: fatal error: x", Diagnostic("a.cc", "error", "fatal error: x")),
        ("\n\x1b[01;31ma.cc:3: \x1b[m\x1b[Kerror: x", Diagnostic("a.cc", "error", "error: x")),
        ("a.cc:3:1: errors are bad", None),
        ("g++: error: x", None),
        (f"   12 | // {ERROR}", None),
        (f"// {ERROR}\n  ~~^~~", None),
    ],
)
def test_a_diagnostic_has_a_file_and_a_line_and_is_not_quoted_source(text, expected):
    assert ParsedOutput(text).diagnostic(0) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ld: a ^ b", "ld: a ^ b"),
        (f"{ERROR}\n  int a;\n  ^", "error: bad"),
        (f"{ERROR}\n 3 | #include <a>\n 4 | #error", "error: bad"),
        ("  +++ |+#include <a>", ""),
        ("      | fix", ""),
        ("  ^~~", ""),
        ("a.cc:3:1: error: #error mine", ""),
        ("a.cc:3:1: warning: #warning mine", ""),
        ("a.cc:3:1: note: #pragma message: mine", ""),
        ("a.cc:3:1: error: static assertion failed: mine", ""),
        ("a.cc:3:1: error: static_assert failed", ""),
        (f"{ERROR}\n    3 | #  error bad", ""),
        (f"{ERROR}\n#warning bad", ""),
        (f"{ERROR}\n#pragma GCC error", ""),
    ],
)
def test_the_users_text_is_not_the_tools_own_words(text, words):
    assert ParsedOutput(text).own_words(0) == words


@pytest.mark.parametrize(
    ("lines", "indexes"),
    [
        (["a.cc:1:1: warning: says: error: x", "  1 | a: error: b", ERROR, ERROR], [2]),
        ([ERROR, "int a;", "^", "next", "  indented"], [0, 1, 2]),
        ([ERROR, *["  indented"] * 5], [0, 1, 2, 3, 4]),
        (["a: required from here", "b: required from here", "c", ERROR], [3, 1]),
        ([ERROR, "a: required from here"], [0]),
        (["error: x"], [0]),
        (["g++: fatal error: x"], [0]),
        (["a.o: undefined reference to `f'"], [0]),
        (["ld: cannot find -lz"], [0]),
        (["WARNING: error: x", "DEBUG: error: x", "ERROR: error: x", ERROR], [3]),
        (["start", "ERROR: a", "INFO: b", "[1 / 2] c", "cause"], [1, 4]),
        (["FATAL: a", *["more"] * 12], list(range(12))),
        (["ERROR: is quoted", "^"], []),
        (["no_error: x"], []),
    ],
)
def test_the_first_error_is_the_compilers_or_else_bazels(lines, indexes):
    assert ParsedOutput("\n".join(lines)).first_error() == indexes
