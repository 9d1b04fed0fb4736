"""Bad usage and missing tools: a named cause and its exit status, never a traceback."""

import fcntl
import os
import shlex
import sys

import pytest

from support import standin, toolbox
from support.project import OPBUILD

ONE_OP = '[ops.Scale]\nsources = ["op.cc"]\n'


@pytest.fixture
def project(project):
    project.write("op.cc", "")
    project.write("opbuild.toml", f'[tensorflow]\npython = "{sys.executable}"\n{ONE_OP}')
    return project


@pytest.fixture
def tree(project):
    standin.lay_out(project.root / "tree", "script")
    toolbox.script(project.bin / "bazel", "echo bazel 7.7.1")  # Only its version is asked.
    project.edit("opbuild.toml", "[ops", 'source = "tree"\n[ops')
    return project.root / "tree"


@pytest.mark.parametrize(
    ("arguments", "status", "code", "says"),
    [
        (["all", "--bogus"], 2, "config-invalid", "--bogus"),
        (["frobnicate"], 2, "config-invalid", "frobnicate"),
        (["run"], 2, "config-invalid", "CMD"),
        (["op", "Scael"], 2, "config-invalid", "Did you mean Scale?"),
        (["all", "--config", "nowhere"], 2, "config-invalid", "nowhere"),
        (["all", "--set", 'ops.Scale.sources=["x.cc"]'], 2, "config-invalid", "x.cc is not a file"),
        (["all", "--set", 'ops.Scale.sources=["*.cpp"]'], 2, "config-invalid", "matches no"),
        (["all", "--set", "ops.Scale.output=op.cc"], 2, "file-in-the-way", "not be overwritten"),
        (["all", "--set", "tensorflow.source=."], 2, "config-invalid", "no WORKSPACE"),
        (["run", ""], 2, "config-invalid", "empty"),
        (["all", "--config", "x" * 300], 2, "config-invalid", "too long"),
        (["doctor", "~nobody-here/x.so"], 3, "not-a-library", "does not exist"),
        (["bazel", "info"], 2, "config-invalid", "no Bazel workspace"),
        (["run", "--set", "tensorflow.package=x", "python"], 3, "tensorflow-stale", "opbuild all"),
        (["all", "--python", "python0.1"], 4, "tool-missing", "python0.1"),
        (["all", "--python", "/bin/true"], 4, "tool-missing", "is not a working Python"),
        (["all", "--set", "build.compiler=g+++"], 4, "tool-missing", "g+++"),
        (["all", "--set", "build.compiler=/bin/true"], 4, "tool-missing", "is not a working gcc"),
        (["all"], 4, "tensorflow-broken", "has no TensorFlow"),
        (["doctor"], 4, "tensorflow-broken", "has no TensorFlow"),
    ],
    ids=lambda value: " ".join(value)[:60] if isinstance(value, list) else "",
)
def test_the_cause_is_named(project, arguments, status, code, says):
    assert says in project.opbuild(*arguments, status=status).finding(code)


def test_no_config(project):
    assert "no opbuild.toml" in project.opbuild("all", cwd=project.bin, status=2).stderr


def test_without_json_nothing_but_the_error_is_printed(project):
    done = project.plain("op", "Other")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error [config-invalid]: ")


def test_help_and_version(project):
    assert "Example: opbuild op" in project.plain("op", "--help").stdout
    assert project.plain("--version").stdout.startswith("opbuild 0.")


def test_a_missing_bazel_is_found_before_anything_is_installed(project, tree):
    result = project.opbuild("all", "--set", "bazel.path=./nowhere", status=4)
    assert result.codes() == ["tool-missing"]
    assert result.states["environment"] == "skipped"


def test_doctor_describes_the_machine_and_warns(project, tree):
    (tree / ".bazelversion").write_text("3.7.2\n# A comment.\n")
    result = project.opbuild("doctor", "--set", "build.ram=9000GB")
    assert "Bazel 7.7.1" in result.finding("bazel-version", "3.7.2")
    assert "build.ram" in result.finding("resources-low", "9000")
    for line in ("compiler: gcc version", "tree: TensorFlow 2.5.3", "not installed yet"):
        assert line in result.stderr


def test_a_python_that_the_tree_cannot_build_for(project, tree):
    (tree / "requirements_lock_3_8.txt").touch()
    assert "Python 3.8" in project.opbuild("all", status=4).finding("tool-missing")


def test_another_linker_on_path_is_nothing_to_bazel(project, tree):
    project.opbuild("doctor")
    toolbox.script(project.root / "mine/ld", "")
    other_shell = {"PATH": f"{project.root}/mine:{project.env['PATH']}"}
    assert project.opbuild("status", env=other_shell).states["bazel-cc"] == "fresh"


def test_a_test_command_that_calls_opbuild_does_not_wait_for_its_parent(project, tree):
    project.opbuild("doctor")
    nested = {"OPBUILD_LOCKED": str(project.root)}
    held = os.open(project.root, os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_EX)
    try:
        assert project.plain("bazel", "test", "//a", env=nested).stdout == "bazel 7.7.1\n"
        project.opbuild("all", status=2, env=nested)
    finally:
        os.close(held)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("opbuild lo", "lock"),
        ("opbuild all --dr", "--dry-run"),
        ("opbuild op Sc", "Scale"),
        ("opbuild op --config other.toml Ot", "Other"),
        ("opbuild all --set ops.Scale.inc", "ops.Scale.include_dirs="),
    ],
)
def test_bash_completes(project, typed, offered):
    toolbox.script(project.bin / "opbuild", f'exec {shlex.join(OPBUILD)} "$@"')
    project.write("other.toml", "[ops.Other]\nbuiltin = true")
    session = f"""
        eval "$(opbuild --show-completion; true)"
        COMP_WORDS=({typed}) COMP_CWORD={len(typed.split()) - 1}
        $(complete -p opbuild | grep -o '_opbuild\\w*') opbuild
        echo "${{COMPREPLY[@]}}"
    """
    assert toolbox.call("bash", "-c", session, cwd=project.root, env=project.env) == f"{offered}\n"


def test_status_says_that_a_run_is_at_work(project):
    project.write("opbuild.toml", "")
    assert "is running here" not in project.plain("status").stdout
    descriptor = os.open(project.root, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    project.write(".opbuild/holder", "`opbuild all` (pid 7)")
    assert "`opbuild all` (pid 7) is running here now." in project.plain("status").stdout
    os.close(descriptor)
