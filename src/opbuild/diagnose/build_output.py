"""Findings from what a compiler or a linker printed: why it failed, and what it warns of."""

import re
import signal
from collections.abc import Mapping, Sequence

from opbuild.diagnose.tool_output import Diagnostic, ParsedOutput
from opbuild.engine.api import Completed
from opbuild.model import Code, Finding, describe_exit, excerpt, tail

_MOST_WARNINGS = 10
_TAIL_LINES = 12
_PROGRAM = r"[^:]+: "
# Each is matched at the start of a line, so that a file's name or a flag cannot pass for one.
_OUT_OF_MEMORY_LINES = (
    rf"{_PROGRAM}fatal error: Killed signal terminated program",
    rf"{_PROGRAM}internal compiler error: Killed",
    rf"{_PROGRAM}error: unable to execute command: Killed",
    rf"{_PROGRAM}(fatal error: |error: )?\S+ terminated with signal 9\b",
    rf"({_PROGRAM})?virtual memory exhausted(: |$)",
    rf"({_PROGRAM})?out of memory allocating \d+ bytes( after |$)",
    r"LLVM ERROR: out of memory",
    r"ERROR: ((?!failed: \().)*failed: \(Killed\)",
    r'(Exception in thread ".*" |Caused by: |(ERROR|FATAL): .*)?java\.lang\.OutOfMemoryError(: |$)',
    r"(ERROR|FATAL): \w+ ran out of memory and crashed",
    r"Server terminated abruptly \(",
)
_OUT_OF_MEMORY = re.compile("|".join(_OUT_OF_MEMORY_LINES))
_STANDARD_TOO_OLD = re.compile(
    r"'\w+_v' is not a member of 'std'|no template named '\w+_v' in namespace 'std'"
)
# These two are an #error, and evidence all the same, since they are not the user's.
_ABSL_NEEDS_NEWER_STANDARD = re.compile(
    r"absl/base/policy_checks\.h\W.*C\+\+ versions less than C\+\+\d+ are not supported"
)
_NVCC_REFUSES_THE_COMPILER = re.compile(r"crt/host_config\.h\W.*unsupported (GNU|clang) version")
_MISSING_HEADER = re.compile(
    r"fatal error: ((?P<gcc>.+): No such file or directory|'(?P<clang>.+)' file not found)"
)
_CURLY_QUOTE = re.compile("[\u2018\u2019]")
# TensorFlow's C++ API has drifted; each spelling offered here compiles on 2.5 to 2.22.
API_HINTS = {
    r"'OK' is not a member of '.*Status'|no member named 'OK' in '.*Status'": (
        "Status::OK() is gone from this TensorFlow. Write Status(), which every version has."
    ),
    r"'OkStatus' (was not|is not)|(identifier|named) 'OkStatus'|OkStatus\(\)' from": (
        "This TensorFlow has no OkStatus(). Write Status(), which every version has."
    ),
    r"no member named 'error_message'": "From TensorFlow 2.13, error_message() is message().",
    r"Status.* no member named 'message'|no member named 'message' in '.*Status": (
        "Before TensorFlow 2.13, message() is error_message()."
    ),
    r"no matching (function for call to '.*Status::Status\(.*error::Code|constructor.*Status)": (
        "Status takes no error::Code here. Write errors::InvalidArgument(...) or one of its kin."
    ),
    r"'Is\w+' is not a member of '.*errors'|no member named 'Is\w+' in namespace '.*errors'": (
        "errors::IsNotFound and its kin are gone. Write status.code() == error::NOT_FOUND."
    ),
    r"third_party/eigen3/\S+ (No such file|file not found)": (
        "This TensorFlow has no third_party/eigen3/. Drop that prefix from the #include."
    ),
    r"TF_M\w+_VERSION'? (was not declared|is not defined)": (
        "Include tensorflow/core/public/version.h, or define the TF_*_VERSION macros."
    ),
    r"icu4c/source/\S+ (No such file|file not found)": (
        "ICU's headers moved from external/icu/icu4c/source to external/icu/source."
    ),
    r"cannot derive from 'final' base|base '.*' is marked 'final'": (
        "The source derives from a final class, as newer protobuf makes every generated one. "
        "Hold it as a member instead."
    ),
}
_SOURCES_HINTS = API_HINTS | {
    r"(nvlink|ptxas) .*(Undefined reference|Unresolved extern)": (
        'For device code that calls another file, set nvcc_flags = ["-rdc=true"] on both.'
    ),
    r"cannot find -l": "Install that library, or add its folder to lib_dirs.",
}


def tool_failure(what: str, done: Completed, hints: Mapping[str, str] = _SOURCES_HINTS) -> Finding:
    """Return the finding for a tool that failed. `what` names its job: "Compiling kernel.cc".

    `hints` has a fix for each pattern of an error. By default they are those for a `sources` op.
    """
    if starved := out_of_memory(what, done):
        return starved
    output = ParsedOutput(done.output)
    shown: Sequence[int] = output.first_error()
    if shown:
        detail = excerpt(output.select(shown))
    else:
        shown = range(len(output.lines))[-_TAIL_LINES:]
        detail = tail(done.output, _TAIL_LINES)
    if not detail:
        message = f"{what} failed: it {describe_exit(done.returncode)} and printed nothing."
        return Finding(Code.BUILD_FAILED, message)

    words = _CURLY_QUOTE.sub("'", excerpt(map(output.own_words, shown)))
    abseil_objects = any(map(_ABSL_NEEDS_NEWER_STANDARD.search, output.select(shown)))
    if abseil_objects or _STANDARD_TOO_OLD.search(words):
        return Finding(
            Code.STD_MISMATCH,
            f"{what} failed: the C++ standard is older than this TensorFlow's.",
            "Remove -std from copts; opbuild passes the one that TensorFlow was built with.",
            detail,
        )
    fix = hint(words, hints)
    if any(map(_NVCC_REFUSES_THE_COMPILER.search, output.select(shown))):
        fix = "Name an older compiler with build.compiler, or a newer toolkit with cuda.path."
    return Finding(Code.BUILD_FAILED, f"{what} failed.", fix, detail)


def first_error(output: str) -> Diagnostic | None:
    """Return a compiler's first error, if it has a place."""
    parsed = ParsedOutput(output)
    if lines := parsed.first_error():
        return parsed.diagnostic(lines[0])
    return None


def missing_header(error: Diagnostic) -> str | None:
    """Return the header that an error says is missing, as the #include spells it."""
    match = _MISSING_HEADER.fullmatch(error.message)
    if not match:
        return None
    return match["gcc"] or match["clang"]


def out_of_memory(what: str, done: Completed) -> Finding | None:
    """Return a finding if a tool was killed, or says that memory ran out."""
    evidence = _out_of_memory_line(ParsedOutput(done.output))
    if not evidence and done.returncode != -signal.SIGKILL:
        return None
    return Finding(
        Code.OUT_OF_MEMORY,
        f"{what} failed: a process was killed or ran out of memory.",
        "Lower build.jobs or build.ram, or give the machine more memory.",
        excerpt([evidence]),
    )


def own_words(output: str) -> str:
    """Return what a tool says itself, in plain quotes, without the source that it shows."""
    parsed = ParsedOutput(output)
    return _CURLY_QUOTE.sub("'", "\n".join(map(parsed.own_words, range(len(parsed.lines)))))


def warnings(
    source: str, output: str, tensorflow_dirs: tuple[str, ...]
) -> tuple[list[Finding], int]:
    """Return a finding for the user's own warnings, and the number from TensorFlow's headers."""
    parsed = ParsedOutput(output)
    own_warnings = []
    from_tensorflow = 0
    for index in range(len(parsed.lines)):
        diagnostic = parsed.diagnostic(index)
        if not diagnostic or diagnostic.severity != "warning":
            continue
        if diagnostic.file.startswith(tensorflow_dirs):
            from_tensorflow += 1
        else:
            own_warnings.append(index)
    if not own_warnings:
        return [], from_tensorflow

    shown = []
    for index in own_warnings[:_MOST_WARNINGS]:
        shown += parsed.select(parsed.block(index))
    noun = "warning" if len(own_warnings) == 1 else "warnings"
    message = f"Compiling {source} gave {len(own_warnings)} {noun}."
    finding = Finding(Code.COMPILER_WARNING, message, detail=excerpt(shown))
    return [finding.as_warning()], from_tensorflow


def _out_of_memory_line(output: ParsedOutput) -> str:
    """Return the first line in which a tool says that memory ran out, or nothing."""
    for index, line in enumerate(output.lines):
        if _OUT_OF_MEMORY.match(line) and output.own_words(index) == line:
            return line
    return ""


def hint(error: str, hints: Mapping[str, str]) -> str:
    """Return the advice for a known error, or nothing."""
    for pattern, advice in hints.items():
        if re.search(pattern, error, re.MULTILINE):
            return advice
    return ""
