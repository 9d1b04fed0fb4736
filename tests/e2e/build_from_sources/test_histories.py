"""Random histories, and proof that they change everything that the tools read."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import toolbox
from support.fuzz.history import STALE
from support.fuzz.sources import READ_IN_PYTHON, SourcesSubject
from support.fuzz.subject import ABSENT
from support.fuzz.target import TargetSubject
from support.tiny_workspace import TinyWorkspace
from support.toolbox import REPOSITORY, script

OPENED = re.compile(r'open(?:at)?\((?:[^<"]*<([^>]*)>, )?"([^"]*)", O_RDONLY')


def run_histories(folder, first, count, *options):
    """Return all that the histories print."""
    return subprocess.run(
        [sys.executable, "-m", "support.fuzz", str(first), str(count), *options],
        cwd=REPOSITORY / "tests",
        env=os.environ | {"TMPDIR": str(folder)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ).stdout


def assert_histories_are_clean(folder, first, count, *options):
    """Return how many replays there were, and how many quick no-ops after a move."""
    output = run_histories(folder, first, count, *options)
    summary = re.fullmatch(rf"{count} sequences clean, with (\d+) replays and (\d+) .*\n", output)
    assert summary, output
    return int(summary[1]), int(summary[2])


@pytest.mark.parametrize("first", [0, pytest.param(4, marks=pytest.mark.full)])
def test_histories_of_a_sources_op(tmp_path, first):
    assert_histories_are_clean(tmp_path, first, 4)


@pytest.mark.full
@pytest.mark.bazel
def test_histories_of_a_bazel_target(tmp_path):
    assert_histories_are_clean(tmp_path, 0, 2, "--bazel-every=1")


@pytest.mark.full
@pytest.mark.bazel
def test_histories_with_replays(tmp_path):
    replays, _ = assert_histories_are_clean(tmp_path, 0, 40, "--bazel-every=1", "--native")
    assert replays > 0


@pytest.mark.full
@pytest.mark.bazel
@pytest.mark.tensorflow
@pytest.mark.parametrize("first", range(1000, 2000, 250))
def test_a_thousand_histories(tmp_path, first):
    options = ("--bazel-every=25", "--dist-every=50")
    _, quick_no_ops = assert_histories_are_clean(tmp_path, first, 250, *options)
    assert quick_no_ops > 0


@pytest.mark.full
@pytest.mark.parametrize(
    "kind",
    ["response-files", "archive-members", "link-targets", "variables", "commands"],
)
def test_histories_find_an_input_that_the_compilers_keys_lack(tmp_path, kind):
    assert STALE in run_histories(tmp_path, 0, 200, f"--without={kind}")


@pytest.mark.full
@pytest.mark.bazel
@pytest.mark.parametrize("kind", ["outside-repositories", "rc-files", "variables"])
def test_histories_find_an_input_that_bazels_key_lacks(tmp_path, kind):
    assert STALE in run_histories(tmp_path, 0, 50, "--bazel-every=1", f"--without={kind}")


def traced(program, log):
    """Return a shell command that runs a program, and logs each file that it or a child opens."""
    options = "--follow-forks --output-separately --seccomp-bpf --successful-only --decode-fds=path"
    return f'exec {toolbox.strace()} {options} --trace=open,openat --output={log} {program} "$@"'


def files_read(logs):
    """Return the files in strace's logs, and every link that was followed to reach one."""
    found = set()
    for log in logs:
        for folder, name in OPENED.findall(log.read_text()):
            path = Path(folder, name)
            if path.is_absolute() and path.is_file():
                found |= {path.resolve(), *links_on_the_way(path)}
    return found


def links_on_the_way(path):
    links = set()
    for part in (path, *path.parents):
        if part.is_symlink():
            link = part.parent.resolve() / part.name
            links |= {link, *links_on_the_way(link.parent / link.readlink())}
    return links


def assert_moves_change(subject, read, folder):
    """Assert that each file below a folder that was read is an input with several contents."""
    root = subject.project.root
    names = {os.path.relpath(path, root) for path in read if path.is_relative_to(folder)}
    names = {
        name for name in names if not name.startswith((".opbuild/", "build/", "made/", "bazel-"))
    }
    changed = {name for name, contents in subject.inputs.items() if len(set(contents)) > 1}
    assert names <= changed
    return names


def test_a_move_changes_each_file_that_a_generator_the_compiler_and_the_linker_open(tmp_path):
    read = set()
    for index in (0, 1):
        subject = SourcesSubject(tmp_path / str(index))
        script(subject.project.cxx, traced("g++", tmp_path / f"trace-{index}"))
        script(subject.project.bin / "sh", traced("/bin/sh", tmp_path / f"trace-{index}"))
        subject.state = dict.fromkeys(subject.inputs, index)
        subject.write()
        subject.project.build()
        opened = files_read(tmp_path.glob(f"trace-{index}.*"))
        read |= assert_moves_change(subject, opened, subject.project.root)
    assert subject.inputs.keys() - read == {"opbuild.toml", "$CPATH", "$DIGIT", *READ_IN_PYTHON}


@pytest.mark.full
@pytest.mark.bazel
def test_a_move_changes_each_file_that_bazel_opens(tmp_path):
    """It also shows that the library which the histories compile by hand is a clean build's."""
    with TinyWorkspace(tmp_path) as workspace:
        subject = TargetSubject(workspace)
        subject.state = dict.fromkeys(subject.inputs, 1)
        subject.write()
        bazel = script(tmp_path / "traced", traced(workspace.bin / "bazel", tmp_path / "trace"))
        workspace.build(f"bazel.path={bazel}", 'bazel.startup_flags=["--batch"]')
    assert workspace.library() == subject.clean_library()
    read = assert_moves_change(subject, files_read(tmp_path.glob("trace.*")), workspace.root.parent)
    assert {"../common.rc", "../user.rc", "../linked", "../two/value.c"} <= read


@pytest.mark.full
def test_each_input_of_the_sources_op_can_change_its_library(tmp_path):
    """Otherwise a history could not tell a stale result from a clean one."""
    subject = SourcesSubject(tmp_path)

    def library(state):
        subject.state = state
        subject.write()
        return subject.clean_library()

    first = dict.fromkeys(subject.inputs, 0)
    second = {name: int(subject.inputs[name][0] is not ABSENT) for name in subject.inputs}
    for name in subject.inputs.keys() - {"core/unused.cc"}:
        changes_the_first = library(first | {name: 1}) != library(first)
        assert changes_the_first or library(second | {name: 0}) != library(second), name
