from dataclasses import replace
from pathlib import Path

import pytest

from opbuild.diagnose import bazel_output
from opbuild.engine.api import Completed
from opbuild.tools.bazel.events import FailedAction
from support.facts import error

WHAT = "Building //p:all"
FULL = 64 << 20
FETCH = "ERROR: An error occurred during the fetch of repository '@@dep':\n"
DOWNLOAD = "Error downloading [http://a/x, http://b/x] to /out/x: "
OFF = "ERROR: Failed to download repository @@dep: download is disabled."
NO_GIT = "fatal: transport 'https' not allowed"
NO_HEADER = "p/a.cc:1:2: fatal error: {}: No such file or directory"
NO_LIBRARY = "tool: libz.so.1: cannot open shared object file"
NO_MODULE = "Traceback:\nModuleNotFoundError: No module named 'numpy.core'"
NO_FLAG = "gcc: error: unrecognized command-line option \u2018-mnew\u2019"
COMPILE = FailedAction("//p:op", "CppCompile", ["gcc", "-DA=b c", "-c", "p/a.cc"], "", "Exit 1")


def diagnose(output="", **changes):
    done = Completed(1, output)
    build = bazel_output.FailedBuild(WHAT, done, None, Path("/no/such"), [], {}, "", False, [])
    return bazel_output.diagnose(replace(build, **changes))


def of_action(output, **changes):
    return diagnose(action=replace(COMPILE, output=output), **changes)


def test_a_nearly_full_disk_comes_before_every_other_cause():
    output = "start\nFATAL: bazel ran out of memory and crashed"
    free = {Path("/roomy"): FULL + 1, Path("/out"): FULL}
    expected = error("disk-full", f"{WHAT} ... at /out.", "Free", "FATAL")
    assert diagnose(output, free_disk=free) == expected
    assert diagnose(output, free_disk={Path("/roomy"): FULL + 1}) == error("out-of-memory", WHAT)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("ERROR: a (No space left on device)\nb", error("disk-full", WHAT, "temporary", "ERROR")),
        ("cp: No space left on device", error("disk-full")),
        ("a.cc:1:2: error: #error No space left on device", error("build-failed")),
        ("cannot open No space left on device.cc", error("build-failed")),
    ],
)
def test_only_a_tool_can_say_that_a_disk_is_full(output, expected):
    assert diagnose(output) == expected


@pytest.mark.parametrize(
    ("output", "is_offline", "message", "fix"),
    [
        (OFF, True, "--offline ... repository dep", "opbuild fetch"),
        (OFF, False, "repository dep ... turned off", "--distdir"),
        (
            "External repository @dep not found and fetching repositories is disabled",
            False,
            "dep",
            None,
        ),
        ("Failed to download repo dep: download is disabled", False, "dep ... off", None),
        (FETCH + NO_GIT, True, "--offline ... repository dep", "opbuild fetch"),
        (
            FETCH + "Cache miss and no url specified",
            False,
            "dep ... blocks",
            "override_repository=dep",
        ),
        (FETCH + DOWNLOAD + "refused", True, "not download ... dep", "HTTPS_PROXY ... --distdir"),
        (
            FETCH + DOWNLOAD + "Checksum was 1a but wanted 2b",
            False,
            "dep ... 1a ... 2b",
            "--distdir",
        ),
    ],
)
def test_a_failed_download_names_the_repository(output, is_offline, message, fix):
    finding = diagnose(output, is_offline=is_offline, action=COMPILE)
    assert finding == error("download-failed", message, fix)


def test_half_of_the_evidence_is_not_a_failed_download():
    for output in (FETCH, DOWNLOAD + "refused", NO_GIT, "Cache miss and no url specified"):
        assert diagnose(output, is_offline=True) == error("build-failed", WHAT, "")
    assert diagnose(FETCH + NO_GIT) == error("build-failed")


def test_each_url_has_its_own_reason():
    reason = "Checksum was 1a but wanted 2b"
    warned = f"start\nWARNING: Download from http://a/x failed: class java.io.Error {reason}\n"
    finding = diagnose(warned + FETCH + DOWNLOAD + "refused")
    assert finding == error("download-failed", "1a ... 2b")
    assert finding.detail == f"http://a/x: {reason}\nhttp://b/x: refused"
    assert diagnose(FETCH + DOWNLOAD + "refused").detail.endswith("http://b/x: refused")


def test_a_blocked_repository_is_traced_to_its_declaration():
    stack = (
        "INFO: Repository @@dep instantiated at:\n  /w/WORKSPACE:9:1: in <toplevel>\n"
        "  /w/deps.bzl:40:20: in deps\n  /w/repo.bzl:7:1: in tf_http_archive\n"
    )
    blocked = "URL rewriter blocked all URLs: [http://a/x]"
    output = stack + FETCH + FETCH + FETCH.replace("dep", "other") + blocked
    first, dep, other = diagnose(output).detail.splitlines()
    assert first == blocked
    assert (dep.split()[0], dep.split()[-1]) == ("dep", "/w/deps.bzl:40")
    assert other == "other is missing"


@pytest.mark.parametrize(
    ("header", "fix"),
    [("p/b.h", "Add a.h and b.h ... //p:op"), ("q/b.h", "q/b.h to the deps"), ("/b.h", "")],
)
def test_an_undeclared_header_can_be_declared_unless_its_path_is_absolute(header, fix):
    output = f"ERROR: undeclared inclusion(s) in rule '//p:op':\nmissing:\n  'p/a.h'\n  '{header}'"
    expected = error("build-failed", f"{WHAT} ... //p:op ... p/a.h and {header}", fix)
    assert diagnose(output, action=COMPILE) == expected


def test_an_undeclared_header_of_another_repository_is_named_from_its_package():
    output = "ERROR: undeclared inclusion(s) in rule '@icu//:uc':\nmissing:\n  'external/icu/c/a.h'"
    assert diagnose(output, action=COMPILE).fix.startswith("Add c/a.h to the srcs of @icu//:uc.")


def test_a_failed_action_shows_its_place_its_output_and_its_command():
    place, detail = f"{WHAT} ... at p/a.cc in //p:op", "oops ... gcc '-DA=b c' -c p/a.cc"
    assert of_action("oops") == error("build-failed", place, "", detail)
    assert diagnose(action=replace(COMPILE, mnemonic="Genrule")) == error(
        "build-failed", "at //p:op"
    )
    assert diagnose(action=replace(COMPILE, command=[])).detail == "Exit 1"
    twice = replace(COMPILE, command=["ccache", "-c", "first", *COMPILE.command])
    assert diagnose(action=twice) == error("build-failed", place)


def test_an_action_keeps_the_code_of_a_known_cause():
    assert of_action("LLVM ERROR: out of memory") == error("out-of-memory", WHAT)
    finding = of_action("a.cc:1:2: error: 'is_same_v' is not a member of 'std'")
    assert finding == error("std-mismatch", WHAT, "-std ... bazel.flags", "is_same_v ... gcc")


@pytest.mark.parametrize(
    ("output", "changes", "fix"),
    [
        ("a.cc:1:2: error: 'OkStatus' was not declared", {}, "Status()"),
        ("ld: cannot find -lz", {}, ""),
        (NO_FLAG, {"users_flags": ["-s", "--copt=-mnew"]}, "Remove -mnew ... bazel.flags"),
        (NO_FLAG, {"users_flags": ["--copt=-mnewer"]}, "Set bazel.cc ... -mnew"),
        (NO_LIBRARY, {}, "libz.so.1 ... LD_LIBRARY_PATH ... again"),
        (NO_LIBRARY, {"library_path_flags": ["--a", "--b"]}, "libz.so.1 ... --a and --b"),
        ("/lib/libstdc++.so.6: version `GLIBCXX_3.4.30' not found", {}, "libstdc++.so.6 on"),
        (NO_MODULE, {"how_to_install": "Use pip."}, "numpy. Use pip."),
        ("ImportError: No module named six", {"how_to_install": "Use pip."}, "six"),
        (NO_MODULE, {}, ""),
        ("sh: patchelf: command not found", {}, "patchelf ... /usr/bin"),
        ("No such file or directory: 'patchelf'\nend", {}, "patchelf"),
        ("patchelf: bad file", {"how_to_install": "Use pip."}, ""),
        (NO_HEADER.format("Python.h"), {}, "python3-dev"),
        (NO_HEADER.format("b.h"), {}, "#include ... b.h ... deps of //p:op"),
        ("In a:\np/a.cc:1:2: fatal error: 'b.h' file not found", {}, "#include ... b.h"),
        (f"a.cc:1:2: error: #error {NO_FLAG}", {}, ""),
    ],
)
def test_an_actions_fix_follows_from_its_output(output, changes, fix):
    assert of_action(output, **changes) == error("build-failed", "p/a.cc", fix)


def test_a_header_that_the_sandbox_hides_must_be_declared(tmp_path):
    (tmp_path / "p").mkdir()
    (tmp_path / "p/b.h").touch()
    for header in ("b.h", "p/b.h"):
        finding = of_action(NO_HEADER.format(header), workspace=tmp_path)
        assert finding == error("build-failed", fix="Add b.h ... srcs of //p:op")


@pytest.mark.parametrize(
    ("output", "fix"),
    [
        ("ERROR: Config value 'x' is not defined in any .rc file", "bazel.configs"),
        ("start\nFATAL: Unrecognized option: --x", "bazel.flags ... .bazelversion"),
        ("ERROR: no such target '//p:x'", "BUILD"),
        ("ERROR: no such package 'p'", "BUILD"),
        ("ERROR: no such package '@dep//'", ""),
        ("ERROR: syntax\nERROR: no such target '//p:x'", ""),
        ("ERROR: Build did NOT complete successfully", ""),
        ("ld: cannot find -lz", ""),
    ],
)
def test_only_bazels_first_error_earns_a_fix(output, fix):
    assert diagnose(output) == error("build-failed", WHAT, fix, output.splitlines()[-1])


def test_bazels_error_is_shown_without_progress_repeats_or_load_chains():
    lines = [
        "Starting the server",
        "ERROR: loading: at a.bzl:1: in b.bzl:2: at c.bzl:3: cannot load d.bzl",
        "ERROR: cannot load d.bzl",
        "ERROR: Skipping //p: loading: at c.bzl:3: cannot load d.bzl",
        "",
        "FAILED: x",
        "ERROR: Build did NOT complete",
        "Target //p:op failed to build",
        "ERROR: Analysis of target '//p:op' failed; build aborted",
        "ERROR: Analysis of target '//p:b' failed; build aborted: Analysis failed",
        *("Loading: x", "Analyzing: x", "Computing main repo mapping: x", "INFO: x"),
        *("[1,024 / 2,048] x", "    currently loading: p", "    Fetching dep"),
        "ERROR: Analysis of target '//p:c' failed; build aborted: a cause",
    ]
    shown = ["ERROR: loading: at c.bzl:3: cannot load d.bzl", lines[-1]]
    assert diagnose("\n".join(lines)).detail.splitlines() == shown
    many = [f"ERROR: number {number}." for number in range(13)]
    assert diagnose("\n".join(many)).detail.splitlines() == many[:12]
    assert diagnose("\n".join(lines[6:8])).detail == lines[6]


def test_a_crash_of_bazel_shows_its_cause_and_no_stack_frames():
    frames = "".join(f"\tat com.google.A.method{number}(A.java:1)\n" for number in range(30))
    cause = "Caused by: java.lang.reflect.InaccessibleObjectException: Unable to make accessible"
    crash = "FATAL: bazel crashed due to an internal error.\njava.lang.ExceptionInInitializerError"
    finding = diagnose(f"{crash}\n{frames}{cause}\n\t... 19 more")
    assert finding.detail == f"{crash}\n{cause}"
    assert "--server_javabase" in finding.fix


@pytest.mark.parametrize(
    "output",
    [
        "ld.lld: error: undefined symbol: tensorflow::Foo(int)",
        "ImportError: /site-packages/numpy/_umath.so: undefined symbol: cblas_sgemm",
        f"Ignored: bazel-out/k8/bin/core.so: undefined symbol: answer\n{NO_MODULE}",
    ],
)
def test_only_a_library_that_bazel_built_is_blamed_for_an_undefined_symbol(output):
    finding = of_action(output)
    assert "It loads" not in finding.message
    assert not finding.fix
