"""What a compiler or Bazel printed: the first real error, and the warnings worth reading."""

import re
import signal

from opbuild.diagnose.formatting import ending, excerpt, tail
from opbuild.engine.process import Completed
from opbuild.model.findings import Code, Finding

_ERROR = re.compile(r"(?:^|: )(?:fatal )?error: |undefined reference to|: cannot find -l")
_WARNING = re.compile(r"(.+?)(?::\d+(?::\d+)?|\(\d+\)): warning[: ]")
_SOURCE_LINE = re.compile(r"\s")
_MOST_WARNINGS = 10
_OUT_OF_MEMORY = re.compile(
    r"Killed signal terminated program|internal compiler error: Killed"
    r"|unable to execute command: Killed|terminated with signal 9|failed: \(Killed\)"
    r"|virtual memory exhausted|out of memory allocating|LLVM ERROR: out of memory"
    r"|java\.lang\.OutOfMemoryError|ran out of memory and crashed|Server terminated abruptly"
)
_STANDARD_TOO_OLD = re.compile(
    r"C\+\+ versions less than C\+\+\d+ are not supported"
    r"|'\w+_v' is not a member of 'std'.*|no template named '\w+_v' in namespace 'std'"
)
_QUOTE = "['\u2018\u2019]"
# TensorFlow's C++ API has drifted; each spelling offered here compiles on 2.5 to 2.22.
_HINTS = {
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
        "If this is generated code, generate it with the protoc version that TensorFlow bundles."
    ),
    r"fatal error: .*(No such file|file not found)": "If the header exists, add to include_dirs.",
    r"cannot find -l": "Install that library, or add its folder to lib_dirs.",
    r"patchelf'?(: command not found|$)": "Install patchelf in /usr/bin.",
    r"Config value '.*' is not defined": "Correct bazel.configs.",
    r"no such (target|package)": "Check the label against the BUILD file.",
}


def tool_failure(what: str, done: Completed) -> Finding:
    """`what` is the subject of "failed": "Compiling kernel.cc"."""
    killed = list(filter(_OUT_OF_MEMORY.search, done.output.splitlines()))
    if killed or done.returncode == -signal.SIGKILL:
        return Finding(
            Code.OUT_OF_MEMORY,
            f"{what} failed: a process was killed or ran out of memory.",
            "Lower build.jobs or build.ram, or give the machine more memory.",
            excerpt(killed[:1]),
        )
    detail = first_error(done.output)
    plain = re.sub(_QUOTE, "'", detail)
    if _STANDARD_TOO_OLD.search(plain):
        return Finding(
            Code.STD_MISMATCH,
            f"{what} failed: the C++ standard is older than this TensorFlow's.",
            "Remove -std from copts; opbuild passes the one that TensorFlow was built with.",
            detail,
        )
    hints = (hint for pattern, hint in _HINTS.items() if re.search(pattern, plain, re.MULTILINE))
    how = "" if detail else f": it {ending(done.returncode)} and printed nothing"
    return Finding(Code.BUILD_FAILED, f"{what} failed{how}.", next(hints, ""), detail)


def first_error(output: str) -> str:
    """A compiler's error comes before Bazel's account of it, and either before any other text."""
    lines = output.splitlines()
    for at, line in enumerate(lines):
        if _ERROR.search(line) and not line.startswith(("ERROR:", "WARNING:", "DEBUG:")):
            # An error deep in a template is of no use without the line that asked for it.
            causes = [cause for cause in lines[:at] if cause.endswith("required from here")]
            return excerpt([*_block(lines, at), *causes[-1:]])
    for at, line in enumerate(lines):
        if line.startswith(("ERROR:", "FATAL:")):
            following = [each for each in lines[at + 1 :] if not each.startswith(("INFO:", "["))]
            return excerpt([line, *following[:11]])
    return tail(output)


def warnings(
    source: str, output: str, tensorflow_dirs: tuple[str, ...]
) -> tuple[list[Finding], int]:
    """The user's own warnings, and the number of those from TensorFlow's headers."""
    lines = output.splitlines()
    places = {at: match[1] for at, line in enumerate(lines) if (match := _WARNING.match(line))}
    own = [at for at, file in places.items() if not file.startswith(tensorflow_dirs)]
    shown = excerpt(line for at in own[:_MOST_WARNINGS] for line in _block(lines, at))
    message = f"Compiling {source} gave {len(own)} warning{'s' * (len(own) > 1)}."
    findings = [Finding(Code.COMPILER_WARNING, message, detail=shown).as_warning()] if own else []
    return findings, len(places) - len(own)


def _block(lines: list[str], at: int) -> list[str]:
    """A diagnostic and the source that it quotes."""
    block = [lines[at]]
    for line in lines[at + 1 : at + 5]:
        if not _SOURCE_LINE.match(line):
            break
        block.append(line)
    return block
