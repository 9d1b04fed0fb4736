"""What another shell or another venv does to the actions of a real Bazel."""

import re
import shutil
import sys

import pytest

from support.tiny_project import marked
from support.tiny_workspace import TinyWorkspace
from support.toolbox import call

pytestmark = [pytest.mark.bazel, pytest.mark.xdist_group("bazel-environment")]

TARGET_AND_HOST = 'printed(name = "value")\nprinted(name = "host_value")'
PYTHONS_MODULE = "$(python -c 'import where; print(where.NAME)')"


@pytest.fixture(scope="module")
def warm_workspace(tmp_path_factory):
    with TinyWorkspace(tmp_path_factory.mktemp("environment")) as workspace:
        yield workspace


@pytest.fixture
def workspace(warm_workspace):
    warm_workspace.reset()
    return warm_workspace


def print_into_library(workspace, text):
    workspace.target("main.c", ":value", rules=f'printed(name = "value", text = "{text}")')


def actions_after_an_edit(workspace, *assignments):
    workspace.write("main.c", marked(2, "main"))
    build = workspace.build(*assignments)
    return next(step.actions for step in build.report.steps if step.name == "op:Lib")


def venv(folder):
    """Make a venv whose module `where` tells it from others, and return the setting for it."""
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    (site,) = folder.glob("lib/*/site-packages")
    (site / "where.py").write_text(f"NAME = {folder.name!r}")
    return f"tensorflow.python={folder}/bin/python"


def test_another_venv_runs_no_action_again_and_serves_new_ones(workspace, tmp_path):
    first, second = venv(tmp_path / "first"), venv(tmp_path / "second")
    print_into_library(workspace, PYTHONS_MODULE)
    workspace.build(first)
    assert actions_after_an_edit(workspace, second) == {"local": 1}

    print_into_library(workspace, f"in_{PYTHONS_MODULE}")
    workspace.build(second)
    assert workspace.marks()["value"] == "in_second"


def test_no_pattern_and_no_glob_follows_the_link_to_python(workspace, tmp_path):
    setting = venv(tmp_path / "venv")
    (tmp_path / "venv/stray.c").write_text("")
    (tmp_path / "venv/package").mkdir()
    (tmp_path / "venv/package/BUILD").write_text('filegroup(name = "stray")')
    (tmp_path / "venv/loop").symlink_to(workspace.root.parent)
    workspace.target("main.c", rules='filegroup(name = "all_c", srcs = glob(["**/*.c"]))')
    done = workspace.plain("bazel", "--set", setting, "query", "//... + labels(srcs, //:all_c)")
    assert done.returncode == 0, done.stderr
    assert sorted(done.stdout.split()) == ["//:all_c", "//:host", "//:lib", "//:main.c"]


def test_another_python_takes_the_shells_library_path(workspace, tmp_path):
    print_into_library(workspace, "$LD_LIBRARY_PATH")
    workspace.env["LD_LIBRARY_PATH"] = "one"
    workspace.build(venv(tmp_path / "first"))
    workspace.env["LD_LIBRARY_PATH"] = "two"
    workspace.build(venv(tmp_path / "second"))
    assert workspace.marks()["value"] == "one"

    (tmp_path / "other/bin").mkdir(parents=True)
    (tmp_path / "other/lib").symlink_to(f"{sys.base_prefix}/lib")
    other = shutil.copy(f"{sys.base_prefix}/bin/python3", tmp_path / "other/bin")
    workspace.write("main.c", marked(2, "main"))
    workspace.build(f"tensorflow.python={other}")
    assert workspace.marks()["value"] == "two"


@pytest.mark.parametrize("first", [{}, {"LD_LIBRARY_PATH": "one"}])
def test_another_library_path_runs_no_action_again(workspace, first):
    workspace.env.pop("LD_LIBRARY_PATH", None)
    workspace.env |= first
    print_into_library(workspace, "$LD_LIBRARY_PATH")
    workspace.build()
    workspace.env["LD_LIBRARY_PATH"] = "two"
    assert actions_after_an_edit(workspace) == {"local": 1}
    assert workspace.marks()["value"] == first.get("LD_LIBRARY_PATH", "")

    workspace.build(force=True)
    assert workspace.marks()["value"] == "two"


@pytest.mark.full
@pytest.mark.parametrize(
    ("flags", "rc"),
    [
        (["--action_env=LD_LIBRARY_PATH"], ""),
        (["--config=shell"], "build:shell --action_env LD_LIBRARY_PATH"),
    ],
)
def test_a_flag_that_asks_for_the_library_path_gets_the_shells(workspace, flags, rc):
    workspace.settings(flags)
    workspace.write(".bazelrc", rc)
    print_into_library(workspace, "$LD_LIBRARY_PATH")
    for value in ("one", "two"):
        workspace.env["LD_LIBRARY_PATH"] = value
        workspace.build()
        assert workspace.marks()["value"] == value


@pytest.mark.full
@pytest.mark.parametrize("rc", ["", "build --incompatible_strict_action_env"])
def test_a_tool_that_lacks_a_library_gets_the_next_shells_path(workspace, tmp_path, rc):
    workspace.write(".bazelrc", rc)
    workspace.target(":value", host_sources=[":host_value"], rules=TARGET_AND_HOST)
    workspace.build()
    (tmp_path / "tool.c").write_text("int main() {}")
    call("gcc", "-shared", "-xc", "/dev/null", "-o", tmp_path / "libneeded.so")
    call("gcc", "tool.c", "-L.", "-Wl,--no-as-needed", "-lneeded", "-o", "tool", cwd=tmp_path)
    workspace.edit("rules.bzl", '["-c", command]', f'["-c", "{tmp_path}/tool && " + command]')

    (finding,) = workspace.attempt().errors
    assert "libneeded.so on LD_LIBRARY_PATH" in finding.fix
    advised = re.findall(r"--\S+", finding.fix)
    assert bool(advised) == bool(rc)
    workspace.settings(advised)
    workspace.env["LD_LIBRARY_PATH"] = str(tmp_path)
    workspace.build()
