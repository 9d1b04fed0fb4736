"""`--locked` refuses to build with tools other than those in opbuild.lock."""

import pytest

from support import ops, toolbox
from support.checkpoint import Checkpoint
from support.project import Project
from support.toolbox import OLD

pytestmark = [pytest.mark.tensorflow, pytest.mark.xdist_group("locked")]

# As the first release wrote it. Every later one must read it.
FORMAT_1_LOCK = """format = 1
[request]
[tensorflow]
distribution = "tensorflow-cpu"
version = "2.5.1"
commit = "8222c1cfc86"
[tools]
python = "3.6.15"
compiler = "gcc version 7.3.1"
compiler-digest = "00000000000000000000000000000000"
compiler-linker = "GNU ld 2.27"
[packages]
numpy = "1.19.5"
"""


def checkout(base):
    project = Project(base)
    project.configure(OLD, '[ops.Scale]\nsources = ["scale.cc"]\ncopts = ["-O0"]\n')
    project.write("scale.cc", ops.scale_op("Scale"))
    return project


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A project that is built and locked."""
    project = checkout(tmp_path_factory.mktemp("locked"))
    project.opbuild("all")
    project.opbuild("lock")
    with Checkpoint(project) as checkpoint:
        yield checkpoint


@pytest.fixture
def project(built):
    return built.restore()


@pytest.mark.parametrize("command", [["all"], ["op", "Scale"], ["all", "--dry-run"]], ids=" ".join)
def test_locked_refuses_a_changed_compiler_before_it_builds(project, command):
    project.opbuild(*command, "--locked")
    project.edit(project.cxx, "exec g++", "exec g++ -fno-inline")
    refused = project.opbuild(*command, "--locked", status=2)
    assert "tools.compiler-digest: locked " in refused.finding("lock-drift")
    assert refused.compiles == []


@pytest.mark.clang
def test_locked_names_another_compiler_and_another_tensorflow(project):
    clang = ("--set", f"build.compiler={toolbox.compiler('clang++')}")
    text = project.opbuild("all", "--locked", *clang, status=2).finding("lock-drift")
    assert "tools.compiler: locked gcc version" in text
    assert "clang version" in text

    project.edit("opbuild.lock", '"2.5.3"', '"2.5.2"')
    refused = project.opbuild("all", "--locked", "--clean", status=2)
    assert "tensorflow.version: locked 2.5.2, found 2.5.3" in refused.finding("lock-drift")
    assert refused.compiles == []
    assert "tensorflow.version: locked 2.5.2, found 2.5.3" in project.opbuild("lock").stderr


@pytest.mark.parametrize(
    ("text", "code", "says"),
    [
        (None, "lock-drift", "there is no"),
        (FORMAT_1_LOCK, "lock-drift", "tools.python: locked 3.6.15"),
        ("format = 1\n<<<<<<< HEAD\n", "config-invalid", "opbuild.lock, line 2"),
        ("format = 1", "lock-drift", "does not pin [request], [tensorflow] and [tools]"),
    ],
    ids=["none", "format 1", "conflict", "bare"],
)
def test_locks_as_they_may_be_found(tmp_path, text, code, says):
    project = checkout(tmp_path)
    if text is not None:
        project.write("opbuild.lock", text)
    assert says in project.opbuild("all", "--locked", status=2).finding(code)
