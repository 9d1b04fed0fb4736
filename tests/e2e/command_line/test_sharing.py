"""Runs that share a project, a tree, a workspace or a venv wait for each other.

The first run is held inside a tool, a script that waits for a file, while the second one starts.
"""

import subprocess
import time
from contextlib import contextmanager

import pytest

from support import standin
from support.project import OPBUILD, Project
from support.small_wheels import SmallRelease, write_wheel
from support.standin import USER_OPS
from support.toolbox import OLD, call, script

pytestmark = pytest.mark.venv


@pytest.fixture
def projects(tmp_path):
    """Two projects, whose pip finds a small TensorFlow and whose Bazel is held when it builds."""
    release = SmallRelease.make(tmp_path)
    pair = Project(tmp_path, "first"), Project(tmp_path, "second")
    for project in pair:
        project.use_wheelhouse(release)
    version = '[ "$1" = --version ] && exec echo bazel 7.7.1'
    script(pair[0].bin / "bazel", f"{version}\n{hold(tmp_path)}\nexit 1")
    return pair


def hold(base):
    """Return shell commands that say that they have started, and wait for a file."""
    return f"touch {base}/held; until [ -e {base}/go ]; do sleep 0.05; done"


@contextmanager
def held(project, *arguments):
    """Run opbuild until a tool holds it, and yield a function that lets it go on."""
    base = project.root.parent
    with project.start(*arguments) as run:
        try:
            while not (base / "held").exists():
                assert run.poll() is None, run.stderr.read()
                time.sleep(0.02)
            (base / "held").unlink()
            yield (base / "go").touch
        finally:
            (base / "go").touch()
            run.communicate()


def assert_it_waits(first, second, *arguments, meanwhile=lambda: True):
    """Assert that a command in `second` waits for an `all` in `first`, and return its status."""
    is_in_the_tool = (first.root.parent / "held").exists
    errors = first.root.parent / "errors"
    with held(first, "all") as release, start_logged(second, arguments, errors) as run:
        try:
            while "Waiting for" not in errors.read_text():
                assert run.poll() is None, errors.read_text()
                assert not is_in_the_tool(), "Both runs are in the tool."
                time.sleep(0.02)
            time.sleep(0.2)
            assert (run.poll(), is_in_the_tool(), meanwhile()) == (None, False, True)
        finally:
            release()
    return run.returncode


def start_logged(project, arguments, errors):
    with errors.open("w") as stream:
        return subprocess.Popen(
            [*OPBUILD, *arguments],
            cwd=project.root,
            env=project.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=stream,
        )


def use_tree(projects):
    tree = projects[0].root.parent / "tree"
    standin.lay_out(tree, "script", {"BAZEL_VERSION": "7.7.1", "VERSION": "2.22.0"})
    for project in projects:
        project.write("opbuild.toml", '[tensorflow]\nsource = "../tree"\n')
    return tree


def test_two_projects_with_one_tree(projects):
    rc = use_tree(projects) / ".tf_configure.bazelrc"

    def the_rc_is_still_the_firsts():
        return str(projects[0].root) in rc.read_text()

    assert_it_waits(*projects, "all", meanwhile=the_rc_is_still_the_firsts)
    assert str(projects[1].root) in rc.read_text()


@pytest.mark.full
@pytest.mark.parametrize("where", ["the same project", "another project"])
def test_doctor_fix_edits_the_tree_only_once_it_has_the_lock(projects, where):
    first, second = projects
    build_file = use_tree(projects) / USER_OPS / "BUILD"
    before = build_file.read_text()
    first.write(build_file.with_name("op.cc"), 'REGISTER_OP("Op");')
    fixer = first if where == "the same project" else second
    declared = f'ops.Op.sources=["../tree/{USER_OPS}/op.cc"]'

    def it_is_unchanged():
        return build_file.read_text() == before

    status = assert_it_waits(
        first, fixer, "doctor", "--fix", "--set", declared, meanwhile=it_is_unchanged
    )
    assert status == 0
    assert 'exclude = ["op.cc"]' in build_file.read_text()


@pytest.mark.tensorflow
def test_two_projects_with_one_workspace(projects):
    for project in projects:
        project.write("../workspace/WORKSPACE", "")
        project.configure(OLD, '[ops.Lib]\ntarget = "//:lib"\nworkspace = "../workspace"')
    assert_it_waits(*projects, "all")


@pytest.fixture
def in_one_venv(projects, tmp_path):
    for project in projects:
        project.write("opbuild.toml", '[tensorflow]\npackage = "tensorflow-cpu"\nvenv = "../env"\n')
    return projects


@pytest.mark.full
@pytest.mark.parametrize("command", ["all", "clean"])
def test_two_projects_with_one_venv(in_one_venv, tmp_path, command):
    """The first run installs a package that holds it whenever it starts the venv's Python."""
    first, second = in_one_venv
    second.opbuild("all")
    on_import = {"held.pth": f"import os; os.environ.get('HOLD') and os.system({hold(tmp_path)!r})"}
    wheel = write_wheel(tmp_path, "held", "1", on_import)
    first.edit("opbuild.toml", "venv =", f'requirements = ["held @ {wheel.as_uri()}"]\nvenv =')
    first.env["HOLD"] = "1"
    assert assert_it_waits(first, second, command) == 0


def test_two_projects_in_one_venv_settle_and_the_last_clean_removes_it(in_one_venv, tmp_path):
    first, second = in_one_venv
    for project in (first, second):
        project.opbuild("all")
        project.write(f"build/python/of_{project.root.name}.py", "")
    for project in (first, second):
        again = project.opbuild("all")
        assert (set(again.states.values()), again.calls) == ({"fresh"}, [])
    call(tmp_path / "env/bin/python", "-B", "-c", "import of_first, of_second")

    first.opbuild("clean")
    assert second.opbuild("status", "--check").calls == []
    second.opbuild("clean")
    assert not (tmp_path / "env").exists()
