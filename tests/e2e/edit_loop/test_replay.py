"""An edit to a target's own files is built with Bazel's commands, and all else by Bazel.

A replay is compared with the real Bazel's result, which `build.pch=false` asks for.
"""

import time
from pathlib import Path

import pytest

from opbuild.steps.ops.pch.header import PchCache
from opbuild.steps.ops.replay import Replay
from support import toolbox
from support.tiny_project import RECORD, marked
from support.tiny_workspace import TinyWorkspace
from support.toolbox import call

pytestmark = [pytest.mark.bazel, pytest.mark.xdist_group("replay")]

BUILD = """\
load("//:options.bzl", "COPTS")
cc_library(name = "dep", srcs = ["dep/dep.cc"], hdrs = ["dep/heavy.h", "both.h"], alwayslink = 1)
cc_binary(
    name = "lib.so",
    srcs = ["main.cc", "other.cc", "own.h", "unused.h", "both.h"],
    copts = COPTS,
    deps = [":dep"],
    linkshared = 1,
)
"""
FILES = {
    "BUILD": BUILD,
    "options.bzl": "COPTS = []\n",
    ".bazelrc": "",
    "main.cc": '#include "own.h"\n' + marked(1, "main") + 'char own[] = "<own=" OWN ">";\n',
    "other.cc": marked(1, "other"),
    "own.h": '#pragma once\n#include "dep/heavy.h"\n#include <vector>\n#define OWN "1"\n',
    "unused.h": marked(1, "unused"),
    "both.h": '#define BOTH "1"\n',
    "undeclared.h": "",
    "dep/heavy.h": "#pragma once\ninline int heavy() { return 1; }\n",
    "dep/dep.cc": '#include "both.h"\nchar both[] = "<both=" BOTH ">";\n' + marked(1, "dep"),
}
BY_BAZEL = "build.pch=false"
SANDBOX = "--spawn_strategy=processwrapper-sandbox"


def lay_out(workspace, flags=()):
    workspace.reset()
    del workspace.env["CI"]
    workspace.use_native_rules(flags)
    for name, text in FILES.items():
        workspace.write(name, text)
    return workspace


@pytest.fixture(scope="module")
def warm_workspace(tmp_path_factory):
    with TinyWorkspace(tmp_path_factory.mktemp("replay")) as workspace:
        yield workspace


@pytest.fixture
def workspace(warm_workspace):
    lay_out(warm_workspace).build()
    yield warm_workspace
    PchCache(warm_workspace.root / ".opbuild/pch").stop()


def log(workspace):
    return (workspace.root / ".opbuild/logs/op-Lib.log").read_text()


def replay(workspace):
    """Build without Bazel, and return the sources that were compiled."""
    build = workspace.build()
    assert (build.state, build.calls) == ("ran", []), log(workspace)
    commands = [line.split() for line in log(workspace).splitlines() if " -c " in line]
    return sorted(words[words.index("-c") + 1] for words in commands)


def asks_bazel(build):
    return any(" build " in line for line in build.calls)


def assert_equals_bazels(workspace):
    replayed = workspace.library(), (workspace.root / RECORD).read_text()
    build = workspace.build(BY_BAZEL)
    assert build.reason == "it was made by a replay of Bazel's commands"
    assert asks_bazel(build)
    assert (workspace.library(), (workspace.root / RECORD).read_text()) == replayed


def replay_with_a_precompiled_header(workspace):
    workspace.edit("main.cc", "main=1", "main=2")
    replay(workspace)
    while PchCache(workspace.root / ".opbuild/pch").is_running():
        time.sleep(0.05)
    workspace.edit("main.cc", "main=2", "main=3")
    assert replay(workspace) == ["main.cc"]
    assert "-Winvalid-pch" in log(workspace)
    assert "compiler rejected" not in log(workspace)


@pytest.mark.parametrize("name", ["other.cc", "dep/dep.cc"])
def test_an_edit_during_a_replay_is_not_lost(workspace, monkeypatch, name):
    def build_and_edit(*arguments, build=Replay.build):
        workspace.edit(name, "=1", "=2")
        build(*arguments)

    workspace.edit("main.cc", "main=1", "main=2")
    with monkeypatch.context() as patch:
        patch.setattr(Replay, "build", build_and_edit)
        workspace.build()
    workspace.build()
    assert workspace.marks()[Path(name).stem] == "2"
    workspace.edit(name, "=2", "=1")
    workspace.build()
    assert workspace.marks()[Path(name).stem] == "1"


def test_a_header_that_changes_and_changes_back_ends_the_replay(workspace, monkeypatch):
    def touch_and_run(*arguments, command=Replay.command):
        (workspace.root / "dep/heavy.h").touch()
        return command(*arguments)

    workspace.edit("main.cc", "main=1", "main=2")
    monkeypatch.setattr(Replay, "command", touch_and_run)
    assert asks_bazel(workspace.build())
    assert "dep/heavy.h was touched" in log(workspace)


def test_only_what_reads_an_edited_file_is_compiled(workspace):
    workspace.edit("other.cc", "other=1", "other=2")
    assert replay(workspace) == ["other.cc"]
    workspace.edit("own.h", '"1"', '"2"')
    assert replay(workspace) == ["main.cc"]
    assert workspace.marks() == {"main": "1", "own": "2", "other": "2", "dep": "1", "both": "1"}
    assert workspace.build().did_nothing
    assert_equals_bazels(workspace)


@pytest.mark.parametrize("flags", [[], ["-c", "opt", SANDBOX]])
def test_the_object_is_bazels_and_bazels_folders_are_untouched(workspace, flags):
    lay_out(workspace, flags).build()
    listing = ["find", "bazel-out/", "-printf", "%p %C@\n"]
    before = call(*listing, cwd=workspace.root)
    replay_with_a_precompiled_header(workspace)
    assert call(*listing, cwd=workspace.root) == before

    (replayed,) = (workspace.root / ".opbuild/objects/Lib").iterdir()
    assert_equals_bazels(workspace)
    bazels = workspace.root / "bazel-bin/_objs/lib.so/main.pic.o"
    assert replayed.read_bytes() == bazels.read_bytes()


@pytest.mark.clang
@pytest.mark.full
def test_with_clang(workspace):
    workspace.edit("opbuild.toml", "[bazel]", f'[bazel]\ncc = "{toolbox.compiler("clang")}"')
    workspace.build()
    replay_with_a_precompiled_header(workspace)
    assert workspace.marks()["main"] == "3"


@pytest.mark.full
@pytest.mark.parametrize("version", ["4.2.2", "6.5.0"])
def test_with_an_older_bazel(tmp_path, version):
    with TinyWorkspace(tmp_path, version) as workspace:
        lay_out(workspace).build()
        # Bazel links a workspace that has a name among its external repositories.
        named = 'workspace(name = "main")\n' + (workspace.root / "WORKSPACE").read_text()
        workspace.write("WORKSPACE", named)
        workspace.build()
        replay_with_a_precompiled_header(workspace)
        assert_equals_bazels(workspace)


def test_any_other_change_goes_to_bazel(workspace):
    changes = [
        ("BUILD", "linkshared = 1", "linkshared = True"),
        ("options.bzl", "[]", '["-DNEW"]'),
        (".bazelrc", "", "build --copt=-DNEWER\n"),
        ("dep/dep.cc", "dep=1", "dep=2"),
        ("dep/heavy.h", "1", "2"),
        ("both.h", '"1"', '"2"'),  # The target names it, but so does its dependency.
    ]
    for number, (name, old, new) in enumerate(changes, start=1):
        workspace.edit("main.cc", f"main={number}", f"main={number + 1}")
        workspace.edit(name, old, new)
        assert asks_bazel(workspace.build()), name
        assert f"# no replay: {name} changed" in log(workspace)
    assert workspace.marks() == {"main": "7", "own": "1", "other": "1", "dep": "2", "both": "2"}
    workspace.edit("other.cc", "other=1", "other=2")
    assert replay(workspace) == ["other.cc"]


@pytest.mark.parametrize(
    "text", ['#include "undeclared.h"\n', '#define NAME "undeclared.h"\n#include NAME\n']
)
def test_an_undeclared_header_still_fails(workspace, text):
    before = workspace.library()
    workspace.write("other.cc", text)
    (finding,) = workspace.attempt().errors
    assert "includes undeclared.h, which it does not declare" in finding.message
    assert workspace.library() == before


@pytest.mark.parametrize("name", ["other.cc", "table.inc"])
@pytest.mark.full
def test_another_source_or_a_data_file_may_not_be_included(workspace, name):
    workspace.write("table.inc", "")
    workspace.write("other.cc", "")
    workspace.edit("BUILD", "copts =", 'data = ["table.inc"], copts =')
    workspace.build()
    workspace.edit("main.cc", '"own.h"', f'"own.h"\n#include "{name}"')
    (finding,) = workspace.attempt().errors
    assert f"includes {name}, which it does not declare" in finding.message


@pytest.mark.full
def test_a_file_that_a_local_repository_has_too_goes_to_bazel(workspace):
    rule = "cc_library(name='v', srcs=['v.cc', 'v.h'], alwayslink=1, "
    rule += "visibility=['//visibility:public'])"
    repository = f'new_local_repository(name="ext", path="vendor", build_file_content="{rule}")\n'
    workspace.write("WORKSPACE", (workspace.root / "WORKSPACE").read_text() + repository)
    workspace.write("vendor/v.h", marked(1, "vendor"))
    workspace.write("vendor/v.cc", '#include "v.h"\n')
    workspace.edit("BUILD", '"unused.h"', '"vendor/v.h"')
    workspace.edit("BUILD", '[":dep"]', '[":dep", "@ext//:v"]')
    workspace.build()
    workspace.edit("vendor/v.h", "vendor=1", "vendor=2")
    assert asks_bazel(workspace.build())
    assert workspace.marks()["vendor"] == "2"


@pytest.mark.full
def test_an_error_from_a_header_that_the_sandbox_hides_goes_to_bazel(workspace):
    lay_out(workspace, [SANDBOX])
    workspace.write("heavy.h", "")
    workspace.write("other.cc", '#include "heavy.h"\nint one = heavy();\n')
    workspace.edit("BUILD", "alwayslink", 'includes = ["dep"], alwayslink')
    workspace.build()
    workspace.edit("other.cc", "one", "two")
    assert asks_bazel(workspace.build())
    assert "# no replay: other.cc now reads heavy.h" in log(workspace)


@pytest.mark.parametrize(
    "change",
    [
        ("BUILD", "copts =", 'linkopts = ["-Wl,-Map=undeclared.h"], copts ='),
        ("dep/heavy.h", "inline", '#if __has_include("undeclared.h")\n#error\n#endif\ninline'),
    ],
)
@pytest.mark.full
def test_a_file_that_only_the_sandbox_keeps_out_of_reach_goes_to_bazel(workspace, change):
    lay_out(workspace, [SANDBOX]).edit(*change)
    workspace.build()
    workspace.edit("main.cc", "main=1", "main=2")
    assert asks_bazel(workspace.build())
    assert "could read undeclared.h" in log(workspace)
    assert (workspace.root / "undeclared.h").read_text() == ""


def test_a_declared_header_may_be_included_and_is_then_followed(workspace):
    workspace.write("other.cc", '#include "unused.h"\n')
    replay(workspace)
    workspace.edit("unused.h", "unused=1", "unused=2")
    assert replay(workspace) == ["other.cc"]
    assert workspace.marks()["unused"] == "2"


def test_a_probe_for_a_file_is_answered_in_bazels_sandbox(workspace):
    lay_out(workspace, [SANDBOX]).build()
    workspace.write("other.cc", f'#if !__has_include("undeclared.h")\n{marked(1, "hidden")}#endif')
    assert asks_bazel(workspace.build())
    assert "hidden" in workspace.marks()


def test_an_error_in_the_code_is_reported_as_bazel_would(workspace):
    workspace.write("other.cc", "int broken() { return nothing; }\n")
    replayed = workspace.attempt()
    assert replayed.calls == []
    assert replayed.errors == workspace.attempt(BY_BAZEL).errors
    assert replayed.errors[0].message == "Building //:lib.so failed at other.cc in //:lib.so."


@pytest.mark.full
@pytest.mark.parametrize("command", [["clean"], ["build", "--copt=-g", "//:dep"]])
def test_after_another_bazel_command(workspace, command):
    workspace.edit("main.cc", "main=1", "main=2")
    replay(workspace)
    assert workspace.plain("bazel", *command).returncode == 0
    workspace.edit("main.cc", "main=2", "main=3")
    assert asks_bazel(workspace.build())
    assert "# no replay: in Bazel's execution root" in log(workspace)
    assert workspace.marks()["main"] == "3"


def test_a_replayed_library_is_not_stored(workspace):
    workspace.edit("main.cc", "main=1", "main=2")
    replay(workspace)
    workspace.forget()
    assert asks_bazel(workspace.build())


def test_in_ci_bazel_builds_every_edit(workspace):
    workspace.env["CI"] = "true"
    workspace.edit("main.cc", "main=1", "main=2")
    (only_call,) = workspace.build().calls
    assert " build " in only_call
