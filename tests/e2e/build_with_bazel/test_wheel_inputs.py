"""What makes a tree's wheel stale, beside the tree's own files. The wheel here is a small one."""

import pytest

from support import standin, toolbox
from support.project import Project
from support.small_wheels import SmallRelease
from support.toolbox import call

pytestmark = [
    pytest.mark.bazel,
    pytest.mark.venv,
    pytest.mark.full,
    pytest.mark.xdist_group("wheel-inputs"),
]

WHEEL = "build_pip_package"
XLA_BUILD = 'cc_library(name = "xla", hdrs = ["xla.h"], visibility = ["//visibility:public"])'


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A project after its first `all`, in a tree that does not say which numpy it needs."""
    base = tmp_path_factory.mktemp("wheel")
    project, release = Project(base), SmallRelease.make(base)
    project.use_wheelhouse(release)
    project.env["FOO"] = "1"
    tree = standin.make(project.root / "tree", "wheel", release)
    bazel = toolbox.bazel(toolbox.BAZEL, project.bin / "bazel", base / "bazel-root")
    next(tree.glob("requirements_lock_*")).write_text("")
    project.write("xla/WORKSPACE", "")
    project.write("xla/BUILD", XLA_BUILD)
    project.write("xla/xla.h", "")
    project.write("common.rc", "build --action_env=FOO\n")
    project.edit("tree/.bazelrc", "\ntry-import", "\nimport %workspace%/../common.rc\ntry-import")
    xla = 'local_repository(name = "xla", path = "../xla")'
    project.edit("tree/WORKSPACE", "new_local_repository(", f"{xla}\nnew_local_repository(")
    project.edit("tree/tensorflow/core/BUILD", '["@official//', '["@xla", "@official//')
    project.write("opbuild.toml", f'[tensorflow]\nsource = "tree"\npython = "{release.python}"\n')
    try:
        project.opbuild("all")
        yield project, project.opbuild("all")
    finally:
        call(bazel, "shutdown", cwd=tree)


@pytest.fixture
def project(built):
    project, _ = built
    assert project.opbuild("all").states[WHEEL] != "stale"
    assert project.opbuild("status", "--check").calls == []
    return project


def installed(project, pattern):
    (path,) = project.root.glob(f".opbuild/venv/lib/*/site-packages/{pattern}")
    return path


def test_a_second_all_has_nothing_to_do_though_the_install_moved_numpy(built):
    project, second = built
    assert installed(project, "numpy-*").name == "numpy-1.19.5.dist-info"
    assert (set(second.states.values()), second.calls) == ({"fresh"}, [])


@pytest.mark.parametrize("name", ["xla/xla.h", "xla/BUILD", "common.rc"])
def test_an_edit_outside_the_tree_makes_the_wheel_stale(project, name):
    path = project.root / name
    before = path.read_text()
    path.write_text(f"{before}\n#pragma once\n")
    try:
        status = project.opbuild("status")
    finally:
        path.write_text(before)
    assert (status.states[WHEEL], status.calls) == ("stale", [])


@pytest.mark.parametrize("name", ["FOO", "WHEEL_NAME"])
def test_a_variable_that_bazel_reads_makes_the_wheel_stale(project, name):
    status = project.opbuild("status", env={name: "other"})
    assert (status.states[WHEEL], status.calls) == ("stale", [])
    assert name in status.reasons[WHEEL]


def test_a_variable_that_nothing_reads_leaves_the_wheel_fresh(project):
    assert project.opbuild("status", "--check", env={"UNREAD": "1"}).calls == []


def test_the_wheels_name_reaches_the_installed_files(project):
    project.opbuild("all", env={"WHEEL_NAME": "renamed"})
    assert installed(project, "tensorflow/wheel_name").read_text() == "renamed"
    assert project.opbuild("all").states[WHEEL] == "restored"
    assert installed(project, "tensorflow/wheel_name").read_text() == "tensorflow"


def test_a_hermetic_cuda_wheel_is_installed_with_libraries_that_the_lock_must_list(project):
    project.opbuild("lock")
    cuda = ("--set", "cuda.enabled=true", "--set", 'cuda.compute_capabilities=["8.0"]')
    edited = ("tree/configure.py", "tree/.bazelrc")
    before = {name: (project.root / name).read_text() for name in edited}
    project.edit("tree/configure.py", "def main", "# HERMETIC_CUDA_VERSION\ndef main")
    project.edit("tree/.bazelrc", "\ntry-import", "\nbuild:cuda --define=cuda=1\ntry-import")
    try:
        result = project.opbuild("all", "--locked", *cuda, status=2)
    finally:  # The other tests count on the first wheel, which is the one in the store.
        project.write_all(before)
        (project.root / "opbuild.lock").unlink()
    assert installed(project, "nvidia_cudnn_cu12-*")
    assert "nvidia-cudnn-cu12" in result.finding("lock-drift")
    assert not any("--config=cuda" in call for call in result.calls)  # The rc has it.
