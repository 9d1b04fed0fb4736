"""Explains why a Bazel build failed: a full disk, a download, an action or a package's loading."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.config.memory import MIB
from opbuild.diagnose import build_output, compile_errors
from opbuild.diagnose.hints import API_HINTS, hint
from opbuild.diagnose.tool_output import ParsedOutput
from opbuild.engine.api import Completed
from opbuild.model import Code, Finding, excerpt, listing
from opbuild.model.errors import not_fetched
from opbuild.tools.bazel.events import FailedAction
from opbuild.tools.cxx import flags, symbols
from opbuild.tools.cxx.compiler import UNKNOWN_FLAG

# Bazel deletes a failed action's outputs, so a disk that was full has a little free space again.
_NEARLY_FULL = 64 * MIB
_NOT_THE_USERS = ("external/", "bazel-out/")
_NO_SPACE = re.compile(r"No space left on device\)?$", re.MULTILINE)
_FAILED_FETCH = re.compile(r"error occurred during the fetch of repository '@*([^']+)'")
_DOWNLOAD_ERROR = re.compile(r"Error downloading \[(?P<urls>.*?)\] to .*?: (?P<reason>.*)")
_FAILED_URL = re.compile(r"^WARNING: Download from (\S+) failed: (?:class \S+ )?(.*)", re.MULTILINE)
_WRONG_CHECKSUM = re.compile(r"Checksum was (\S+) but wanted (\S+)")
_DOWNLOADS_OFF = re.compile(
    r"(?:download|External) repo(?:sitory)? @*(\S+?)"
    r"(?:: download| not found and fetching repositories) is disabled"
)
_BLOCKED = re.compile(r"Cache miss and no url specified|URL rewriter blocked all URLs.*")
_GIT_IS_OFF = re.compile(r"transport '\w+' not allowed")
_DECLARED_AT = re.compile(r"Repository @*(\S+) instantiated at:\n((?: +\S.*\n)+)")
_UNDECLARED = re.compile(r"undeclared inclusion\(s\) in rule '([^']+)':\n.*\n((?: +'.*'\n?)+)")
_MISSING_HEADER = re.compile(r"^fatal error: '?([^':]+)(?:: No such file|' file not found)", re.M)
_MISSING_MODULE = re.compile(r"^(?:ModuleNotFound|Import)Error: No module named '?(\w+)", re.M)
_MISSING_LIBRARY = re.compile(
    r"([\w.+-]+\.so[\d.]*): (?:cannot open shared object file|version `[^']*' not found)"
)
_UNDEFINED_AT_LOAD = re.compile(r"bazel-out/\S*/([^\s/]+\.so[\d.]*): undefined symbol: (\w+)")
_LOAD_CHAIN = re.compile(r"(?:(?:at|in) \S+: )+(?=(?:at|in) \S+: )")
_STATUS_LINE = re.compile(
    r"FAILED:|ERROR: Build did NOT complete|Target .* failed to build"
    r"|ERROR: Analysis of target .* build aborted(: Analysis failed)?$"
    r"|(Loading|Analyzing|Computing main repo mapping|INFO):|\[[\d,]+ / "
    r"| +(currently loading:|Fetching )|\s+(at \S+\(.*\)|\.\.\. \d+ more)$"
)
_MOST_LINES = 12
_USE_DISTDIR = (
    "put it in a folder with the file name from its URL, and add --distdir=FOLDER to bazel.flags."
)
_HINTS = {
    r"Config value '.*' is not defined": "Correct the name in bazel.configs.",
    r"Unrecognized option: ": "Correct bazel.flags, or use the Bazel version in .bazelversion.",
    r"no such (target|package) '(?!@)": "Check the label against the BUILD file.",
    r"InaccessibleObjectException": "This Bazel is too old for its Java. Install JDK 11, and add "
    "--server_javabase=JDK_FOLDER to bazel.startup_flags.",
}


@dataclass(frozen=True)
class FailedBuild:
    """Everything that is known about a failed `bazel build`."""

    what: str
    """What was being done, such as "Building //a:b"."""
    completed: Completed
    action: FailedAction | None
    """The first action that failed, or None if no action failed."""
    workspace: Path
    users_flags: Sequence[str]
    free_disk: dict[Path, int]
    """The free space, in bytes, in each folder that Bazel writes to."""
    how_to_install: str
    """Advice on installing a package into the build's Python. Empty if Bazel supplies Python."""
    is_offline: bool
    library_path_flags: Sequence[str]
    """The flags that the user must add to pass the shell's LD_LIBRARY_PATH to Bazel's actions."""


def diagnose(build: FailedBuild) -> Finding:
    """Return the error for a failed build. It includes a fix only if the cause is known."""
    return (
        _full_disk(build)
        or build_output.out_of_memory(build.what, build.completed)
        or _failed_download(build)
        or _undeclared_headers(build.what, build.completed.output)
        or _failed_action(build)
        or _bazels_own_error(build.what, build.completed)
    )


def later_errors(build: FailedBuild) -> list[Finding]:
    """Return the other distinct errors of a failed compile. `diagnose` reports the first."""
    action = build.action
    sources = flags.values(action.command, "-c") if action else []
    if not (action and action.mnemonic == "CppCompile" and sources):
        return []
    folder = Path(sources[-1]).parent

    def is_own(file: str) -> bool:
        return Path(file).is_relative_to(folder) and not file.startswith(("/", *_NOT_THE_USERS))

    what, done = f"Compiling {sources[-1]}", Completed(1, action.output)
    return compile_errors.findings(what, done, is_own, API_HINTS)[1:]


def missing_library(output: str) -> str | None:
    """Return the shared library that a program failed to load during the build, or None."""
    if match := _MISSING_LIBRARY.search(output):
        return match[1]
    return None


def _full_disk(build: FailedBuild) -> Finding | None:
    full = [str(folder) for folder, free in build.free_disk.items() if free <= _NEARLY_FULL]
    output = ParsedOutput(build.completed.output)
    detail = excerpt(output.select(output.first_error()))
    if full:
        message = f"{build.what} failed, and the disk is full at {listing(full)}."
        fix = "Free some space on that disk, or make Bazel use a folder on a larger disk instead."
        return Finding(Code.DISK_FULL, message, fix, detail)
    if _NO_SPACE.search(build_output.own_words(build.completed.output)):
        fix = "Free some space in the folder that the error names, or in the temporary folder."
        return Finding(Code.DISK_FULL, f"{build.what} failed: a disk is full.", fix, detail)
    return None


def _failed_download(build: FailedBuild) -> Finding | None:
    output = build.completed.output
    if turned_off := _DOWNLOADS_OFF.search(output):
        if build.is_offline:
            return not_fetched(f"the repository {turned_off[1]}")
        return Finding(
            Code.DOWNLOAD_FAILED,
            f"Bazel needs the repository {turned_off[1]}, but Bazel's downloads are turned off.",
            "Remove --nofetch or --repository_disable_download from bazel.flags or .bazelrc. Or "
            "put the repository's archive in a folder, and add --distdir=FOLDER to bazel.flags.",
        )
    fetch, error = _FAILED_FETCH.search(output), _DOWNLOAD_ERROR.search(output)
    if fetch and build.is_offline and _GIT_IS_OFF.search(output):
        return not_fetched(f"the repository {fetch[1]}")
    if fetch and (blocked := _BLOCKED.search(output)):
        return Finding(
            Code.DOWNLOAD_FAILED,
            f"Bazel needs the repository {fetch[1]}, but the downloader config blocks its URLs.",
            "Allow one of the URLs in the downloader config. Or put the repository's archive in a "
            "folder, and add --distdir=FOLDER to bazel.flags. Or add "
            f"--override_repository={fetch[1]}=FOLDER, where FOLDER contains the unpacked archive, "
            "a WORKSPACE file, and any BUILD file and patches from the repository's declaration.",
            excerpt([blocked[0], *_failed_repositories(output)]),
        )
    if not (fetch and error):
        return None
    # Bazel's error gives the reason only for the last URL. Its warnings give one for every URL.
    warned: dict[str, str] = dict(_FAILED_URL.findall(output))
    reasons = {url: warned.get(url) or str(error["reason"]) for url in error["urls"].split(", ")}
    detail = excerpt(f"{url}: {reason}" for url, reason in reasons.items())
    if sums := _WRONG_CHECKSUM.search("\n".join(reasons.values())):
        return Finding(
            Code.DOWNLOAD_FAILED,
            f"The download of the repository {fetch[1]} has the SHA-256 {sums[1]}, "
            f"but Bazel expected {sums[2]}.",
            f"A proxy or the server changed the file. Get the original file, {_USE_DISTDIR}",
            detail,
        )
    return Finding(
        Code.DOWNLOAD_FAILED,
        f"Bazel could not download the repository {fetch[1]}.",
        f"Set HTTPS_PROXY if you need a proxy. Or get the file from a mirror, {_USE_DISTDIR}",
        detail,
    )


def _failed_repositories(output: str) -> Iterator[str]:
    """Yield a line for each repository that Bazel failed to fetch, saying where it is declared."""
    stacks = dict(_DECLARED_AT.findall(output))
    for name in dict.fromkeys(_FAILED_FETCH.findall(output)):
        places = re.findall(r"(\S+?:\d+):\d+: in (?!tf_http_archive)", stacks.get(name, ""))
        yield f"{name} is missing" + "".join(f"; it is declared at {at}" for at in places[-1:])


def _undeclared_headers(what: str, output: str) -> Finding | None:
    match = _UNDECLARED.search(output)
    if not match:
        return None
    rule, headers = match[1], re.findall(r"'(.*)'", match[2])
    message = f"{what} failed: {rule} includes {listing(headers)}, which it does not declare."
    if any(header.startswith("/") for header in headers):  # A rule cannot list absolute paths.
        return Finding(Code.BUILD_FAILED, message)
    return Finding(Code.BUILD_FAILED, message, _declare(headers, rule))


def _failed_action(build: FailedBuild) -> Finding | None:
    action = build.action
    if not action:
        return None
    done = Completed(1, action.output or action.message)
    finding = build_output.tool_failure(build.what, done, hints=API_HINTS)
    if finding.code is Code.OUT_OF_MEMORY:
        return finding
    detail = finding.detail
    if action.command:
        command_line = f"Command (the log has it in full): {shlex.join(action.command)}"
        detail += "\n" + excerpt([command_line])
    if finding.code is Code.STD_MISMATCH:
        fix = "Remove -std from bazel.flags and from the rule's copts."
        return replace(finding, fix=fix, detail=detail)
    sources = []
    if action.mnemonic == "CppCompile":
        sources = flags.values(action.command, "-c")[-1:]
    place = f"{sources[0]} in {action.label}" if sources else action.label
    message = f"{build.what} failed at {place}."
    fix = finding.fix or _fix_for_action(action, sources, build)
    # TensorFlow's libraries link with undefined symbols. Its generators are the first to load them.
    undefined = _UNDEFINED_AT_LOAD.search(action.output)
    if undefined and not fix and not _MISSING_MODULE.search(action.output):
        library, symbol = undefined[1], symbols.demangle(undefined[2])
        message += f" It loads {library}, which uses `{symbol}`. No loaded library defines that."
        fix = "Define the symbol, or add its library to the deps of the rule that uses the symbol."
    return Finding(Code.BUILD_FAILED, message, fix, detail)


def _fix_for_action(action: FailedAction, sources: Sequence[str], build: FailedBuild) -> str:
    words = build_output.own_words(action.output)
    if flag := UNKNOWN_FLAG.search(words):
        if any(given.endswith(flag[1]) for given in build.users_flags):
            return f"Remove {flag[1]} from bazel.flags, or set bazel.cc to a compiler that has it."
        return f"Set bazel.cc to a compiler that has {flag[1]}."
    if library := missing_library(action.output):
        fix = f"Put the folder that contains the right {library} on LD_LIBRARY_PATH"
        if build.library_path_flags:
            return f"{fix}, and add {' and '.join(build.library_path_flags)} to bazel.flags."
        return f"{fix}, and run again."
    module = _MISSING_MODULE.search(action.output)
    if module and build.how_to_install:
        return f"The build imports {module[1]}. {build.how_to_install}"
    if re.search(r"patchelf'?(: command not found|$)", words, re.MULTILINE):
        return "Install patchelf in /usr/bin."
    if header := _MISSING_HEADER.search(words):
        return _fix_for_header(header[1], action.label, sources, build.workspace)
    return ""


def _fix_for_header(header: str, rule: str, sources: Sequence[str], workspace: Path) -> str:
    if header == "Python.h":
        return "Install the headers of the build's Python (Debian and Ubuntu: python3-dev)."
    for folder in (Path(), *(Path(source).parent for source in sources)):
        if (workspace / folder / header).is_file():  # Bazel's sandbox hides undeclared files.
            return _declare([str(folder / header)], rule)
    return f"Correct the #include, or add the library that provides {header} to the deps of {rule}."


def _declare(headers: Sequence[str], rule: str) -> str:
    # Bazel names a header from the execution root, but `srcs` start from the rule's package.
    repository, _, package = rule.partition(":")[0].lstrip("@").partition("//")
    folder = Path("external", repository, package) if repository else Path(package)
    names = [header.removeprefix(f"{folder}/") for header in headers]
    if folder != Path() and set(names) & set(headers):  # `srcs` cannot reach another package.
        return f"Add the library that declares {listing(headers)} to the deps of {rule}."
    return (
        f"Add {listing(names)} to the srcs of {rule}. "
        "If another library declares the header, add that library to the rule's deps instead."
    )


def _bazels_own_error(what: str, completed: Completed) -> Finding:
    """Report Bazel's own error lines, without repeats or the chains of load() statements."""
    lines = ParsedOutput(completed.output).lines
    starts = [number for number, line in enumerate(lines) if line.startswith(("ERROR:", "FATAL:"))]
    if not starts:
        return build_output.tool_failure(what, completed, hints={})
    shown: list[str] = []
    for line in lines[starts[0] :]:
        line = _LOAD_CHAIN.sub("", line)
        cause = line.removeprefix("ERROR: ")
        is_repeat = any(
            cause in earlier or earlier.removeprefix("ERROR: ") in cause for earlier in shown
        )
        if line.strip() and not _STATUS_LINE.match(line) and not is_repeat:
            shown.append(line)
    detail = excerpt(shown[:_MOST_LINES] or lines[starts[0] :][:1])
    # Only the first error counts. It causes the rest, such as a missing target in a broken package.
    causes = [line for line in shown if line.startswith("Caused by: ")]
    fix = hint("\n".join([lines[starts[0]], *causes]), _HINTS)
    return Finding(Code.BUILD_FAILED, f"{what} failed.", fix, detail)
