"""Turns the output of a compiler or a linker into errors and warnings for the user."""

import re
import signal
from collections.abc import Mapping, Sequence

from opbuild.diagnose.hints import SOURCES_HINTS, hint
from opbuild.diagnose.tool_output import Diagnostic, ParsedOutput
from opbuild.engine.api import Completed
from opbuild.model import Code, Finding, describe_exit, excerpt, tail

_MOST_WARNINGS = 10
_TAIL_LINES = 12
_PROGRAM = r"[^:]+: "
# These match only at the start of a line, so the same words in a file name or a flag do not count.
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
# The text of an #error normally does not count as evidence. These two do: they are not the user's.
_ABSL_NEEDS_NEWER_STANDARD = re.compile(
    r"absl/base/policy_checks\.h\W.*C\+\+ versions less than C\+\+\d+ are not supported"
)
_NVCC_REFUSES_THE_COMPILER = re.compile(r"crt/host_config\.h\W.*unsupported (GNU|clang) version")
_MISSING_HEADER = re.compile(
    r"fatal error: ((?P<gcc>.+): No such file or directory|'(?P<clang>.+)' file not found)"
)


def tool_failure(what: str, done: Completed, hints: Mapping[str, str] = SOURCES_HINTS) -> Finding:
    """Return the error for a failed tool. `what` describes its job: "Compiling kernel.cc".

    `hints` maps error patterns to advice. The default hints are for an op built from `sources`.
    """
    if memory_error := out_of_memory(what, done):
        return memory_error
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

    words = excerpt([*map(output.own_words, shown), *map(output.evidence, output.errors()[:1])])
    abseil_needs_newer = any(map(_ABSL_NEEDS_NEWER_STANDARD.search, output.select(shown)))
    if abseil_needs_newer or _STANDARD_TOO_OLD.search(words):
        return Finding(
            Code.STD_MISMATCH,
            f"{what} failed: the C++ standard in use is older than this TensorFlow requires.",
            "Remove -std from copts. opbuild passes the standard that TensorFlow was built with.",
            detail,
        )
    fix = hint(words, hints)
    if any(map(_NVCC_REFUSES_THE_COMPILER.search, output.select(shown))):
        fix = "Select an older compiler with build.compiler, or a newer toolkit with cuda.path."
    return Finding(Code.BUILD_FAILED, f"{what} failed.", fix, detail)


def first_error(output: str) -> Diagnostic | None:
    """Return the first error in a compiler's output, or None if it has no file and line number."""
    parsed = ParsedOutput(output)
    if lines := parsed.first_error():
        return parsed.diagnostic(lines[0])
    return None


def missing_header(error: Diagnostic) -> str | None:
    """For a "header not found" error, return the header's name as written in the #include."""
    match = _MISSING_HEADER.fullmatch(error.message)
    if not match:
        return None
    return match["gcc"] or match["clang"]


def header_not_found(output: str) -> str | None:
    """Return the header at which a compile stopped, or None if it failed for another reason."""
    error = first_error(output)
    return missing_header(error) if error else None


def out_of_memory(what: str, done: Completed) -> Finding | None:
    """Return an error if a tool was killed by SIGKILL or reported that it ran out of memory."""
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
    """Return a tool's messages, without the source code that they quote, using ASCII quotes."""
    parsed = ParsedOutput(output)
    return "\n".join(map(parsed.own_words, range(len(parsed.lines))))


def warnings(
    source: str, output: str, tensorflow_dirs: tuple[str, ...]
) -> tuple[list[Finding], int]:
    """Return a finding for the warnings in user code, and the count of those in TensorFlow's."""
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
    """Return the first line in which a tool reports that it ran out of memory, or ""."""
    for index, line in enumerate(output.lines):
        if _OUT_OF_MEMORY.match(line) and output.own_words(index) == line:
            return line
    return ""
