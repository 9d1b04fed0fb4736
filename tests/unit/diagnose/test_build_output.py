import pytest

from opbuild.diagnose import build_output
from opbuild.engine.api import Completed
from support.facts import error, warning

WHAT = "Compiling a.cc"
AT = "a.cc:3:1: error: "
ABSEIL = 'error: #error "C++ versions less than C++17 are not supported."'
NVCC = "error: #error -- unsupported {} version!"


def failure(output, returncode=1):
    return build_output.tool_failure(WHAT, Completed(returncode, output))


@pytest.mark.parametrize(
    "line",
    [
        "g++: fatal error: Killed signal terminated program cc1plus",
        "g++: internal compiler error: Killed (program cc1plus)",
        "clang: error: unable to execute command: Killed",
        "collect2: fatal error: ld terminated with signal 9 [Killed]",
        "collect2: error: ld terminated with signal 9",
        "collect2: ld terminated with signal 9",
        "virtual memory exhausted: Cannot allocate memory",
        "cc1plus: virtual memory exhausted",
        "cc1plus: out of memory allocating 64 bytes after a total of 9 bytes",
        "out of memory allocating 64 bytes",
        "LLVM ERROR: out of memory",
        "ERROR: /w/BUILD:1:1: Compiling a.cc failed: (Killed): gcc failed",
        'Exception in thread "main" java.lang.OutOfMemoryError: Java heap space',
        "Caused by: java.lang.OutOfMemoryError",
        "ERROR: crash: java.lang.OutOfMemoryError",
        "FATAL: crash: java.lang.OutOfMemoryError",
        "FATAL: bazel ran out of memory and crashed.",
        "ERROR: bazel ran out of memory and crashed.",
        "Server terminated abruptly (error code: 14)",
    ],
)
def test_a_tool_that_says_it_ran_out_of_memory_is_believed(line):
    expected = error("out-of-memory", WHAT, "build.jobs ... build.ram", line)
    assert failure(f"before\n{line}\nafter") == expected


@pytest.mark.parametrize(
    "output",
    [
        "collect2: fatal error: ld terminated with signal 11",
        "collect2: fatal error: ld terminated with signal 90",
        "ERROR: a failed: (Exit 1): echo failed: (Killed)",
        "cannot open LLVM ERROR: out of memory",
        "virtual memory exhausted.cc: No such file",
        "out of memory allocating 64 bytes.cc",
        "java.lang.OutOfMemoryError.cc",
        "LLVM ERROR: out of memory\n^",
    ],
)
def test_similar_words_are_not_a_lack_of_memory(output):
    assert failure(output) == error("build-failed", WHAT, "")


def test_a_silent_tool_is_judged_by_how_it_ended():
    assert failure("", -9) == error("out-of-memory", WHAT, detail="")
    assert failure("", -11) == error("build-failed", f"{WHAT} ... SIGSEGV ... nothing", "")
    assert failure("\n", 9) == error("build-failed", "status 9", "")


def test_the_detail_is_the_first_error_or_else_the_last_lines():
    assert failure(f"start\n{AT}one\n  3 | a\n{AT}two").detail == f"{AT}one\n  3 | a"
    lines = ["ld cannot find -lz", *map(str, range(12))]
    assert failure("\n".join(lines)).detail.splitlines() == lines[1:]
    assert failure("\n".join(lines)).fix == ""
    assert "lib_dirs" in failure("\n".join(lines[:-1])).fix


@pytest.mark.parametrize(
    "output",
    [
        f"{AT}\u2018is_same_v\u2019 is not a member of \u2018std\u2019",
        f"{AT}no template named 'is_same_v' in namespace 'std'",
        f"/tf/absl/base/policy_checks.h:79:2: {ABSEIL}",
    ],
)
def test_an_old_standard_is_recognised(output):
    assert failure(output) == error("std-mismatch", f"{WHAT} ... older", "-std ... copts", output)


@pytest.mark.parametrize(
    ("output", "fix"),
    [
        (f"{AT}'OK' is not a member of 'tsl::Status'", "no Status::OK() ... Status()"),
        (f"{AT}no member named 'OK' in 'absl::Status'", "no Status::OK()"),
        (f"{AT}'OkStatus' was not declared in this scope", "no OkStatus() ... Status()"),
        (f"{AT}'OkStatus' is not a member of 'tensorflow'", "no OkStatus()"),
        (f"{AT}use of undeclared identifier 'OkStatus'", "no OkStatus()"),
        (f"{AT}no member named 'OkStatus' in namespace 'tsl'", "no OkStatus()"),
        (f"{AT}could not convert 'absl::OkStatus()' from 'A' to 'B'", "no OkStatus()"),
        (f"{AT}no member named 'error_message' in 'Status'", "2.13 ... to message()"),
        (f"{AT}'class tsl::Status' has no member named 'message'", "write error_message()"),
        (f"{AT}no member named 'message' in 'tsl::Status'", "write error_message()"),
        (f"{AT}no matching function for call to 'a::Status::Status(error::Code)'", "error::Code"),
        (f"{AT}no matching constructor for initialization of 'Status'", "errors::InvalidArgument"),
        (f"{AT}'IsNotFound' is not a member of 'tensorflow::errors'", "status.code()"),
        (f"{AT}no member named 'IsAborted' in namespace 'tsl::errors'", "status.code()"),
        (f"{AT}third_party/eigen3/Eigen/Core: No such file", "third_party/eigen3/ ... #include"),
        (f"{AT}'third_party/eigen3/Eigen/Core' file not found", "third_party/eigen3/"),
        (f"{AT}'TF_MAJOR_VERSION' was not declared", "public/version.h"),
        (f"{AT}TF_MINOR_VERSION is not defined", "public/version.h"),
        (f"{AT}icu4c/source/a.h: No such file", "icu4c/source ... external/icu/source"),
        (f"{AT}'icu4c/source/a.h' file not found", "external/icu/source"),
        (f"{AT}cannot derive from 'final' base 'A'", "final class"),
        (f"{AT}base 'A' is marked 'final'", "final class"),
        ("nvlink error   : Undefined reference to 'f'", "nvcc_flags ... -rdc=true"),
        ("ptxas fatal   : Unresolved extern function 'f'", "-rdc=true"),
        ("ld: cannot find -lz", "lib_dirs"),
        (f"crt/host_config.h:1:2: {NVCC.format('GNU')}", "older ... build.compiler ... cuda.path"),
        (f"crt/host_config.h:1:2: {NVCC.format('clang')}", "build.compiler"),
        (f"a.cc:1:2: {NVCC.format('GNU')}", ""),
        (f"a.cc:1:2: {ABSEIL}", ""),
        (f"{AT}'vector' is not a member of 'std'", ""),
        (f"{AT}'OK' is not a member of 'Mine'", ""),
        (f"{AT}no member named 'message' in 'Mine'", ""),
        (f"{AT}#error 'OkStatus' was not declared", ""),
        (f"{AT}bad\n  3 | // 'OkStatus' was not declared", ""),
        (f"{AT}bad\n{AT}'OkStatus' was not declared", ""),
    ],
)
def test_only_the_compilers_own_first_error_earns_a_fix(output, fix):
    assert failure(output) == error("build-failed", WHAT, fix)


@pytest.mark.parametrize(
    ("message", "header"),
    [
        ("fatal error: lib/a.h: No such file or directory", "lib/a.h"),
        ("fatal error: 'lib/a.h' file not found", "lib/a.h"),
        ("fatal error: lib/a.h: Permission denied", None),
    ],
)
def test_a_missing_header_is_named_as_it_was_included(message, header):
    diagnostic = build_output.first_error(f"In a.cc:\nb.h:1:2: {message}\n  1 | #include")
    assert (diagnostic.file, build_output.missing_header(diagnostic)) == ("b.h", header)


def test_output_without_a_place_has_no_first_error():
    assert build_output.first_error("fine") is None
    assert build_output.first_error("g++: error: bad") is None


@pytest.mark.parametrize(("count", "noun"), [(1, "warning"), (2, "warnings"), (11, "warnings")])
def test_ten_of_the_users_warnings_are_shown_and_tensorflows_are_counted(count, noun):
    others = "In a.cc:\n/tf/a.h:1:1: warning: x\na.cc:1:1: note: y\n/tf/b.h:1:1: warning: x\n"
    own = [f"a.cc:{line}:1: warning: unused\n  {line} | int a;" for line in range(count)]
    assert build_output.warnings("a.cc", others, ("/tf",)) == ([], 2)
    findings, hidden = build_output.warnings("a.cc", others + "\n".join(own), ("/tf",))
    assert (findings, hidden) == ([warning("compiler-warning", f"a.cc ... {count} {noun}")], 2)
    assert findings[0].detail == "\n".join(own[:10])
