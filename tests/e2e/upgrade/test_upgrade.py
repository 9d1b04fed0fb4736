"""Projects that the first release built and locked work unchanged."""

from contextlib import contextmanager

import pytest

from support import first_release, prebuilt
from support.checkpoint import Checkpoint
from support.first_release import fields
from support.project import Project
from support.small_wheels import SmallRelease, write_wheel
from support.source_tree import SCRIPT, WHEEL, tree_project
from support.standin import USER_OPS
from support.toolbox import OLD

TENSORFLOW, BAZEL, FULL = pytest.mark.tensorflow, pytest.mark.bazel, pytest.mark.full
group = pytest.mark.xdist_group
RESAMPLER = f"{USER_OPS}/resampler"


@contextmanager
def for_an_existing_tensorflow(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("upgrade"))
    prebuilt.declare(project, keys='test = ["python", "-c", "pass"]\n')
    yield project


@contextmanager
def from_a_package(tmp_path_factory):
    with for_an_existing_tensorflow(tmp_path_factory) as project:
        project.use_wheelhouse(OLD)
        installing = f'package = "{OLD.requirement}"\npython = "{OLD.base_python}"'
        project.edit("opbuild.toml", f'python = "{OLD.python}"', installing)
        yield project


@contextmanager
def from_a_script_tree(tmp_path_factory):
    with tree_project(SCRIPT, RESAMPLER, tmp_path_factory) as project:
        # The first release cannot build a tree whose generator imports requests.
        project.edit("tree/tensorflow/core/BUILD", "numpy, requests", "numpy")
        yield project


def from_a_wheel_tree(tmp_path_factory):
    return tree_project(WHEEL, RESAMPLER, tmp_path_factory)


ORIGINS = [
    pytest.param(for_an_existing_tensorflow, marks=[TENSORFLOW, group("upgrade")]),
    pytest.param(from_a_package, marks=[TENSORFLOW, FULL, group("upgrade-package")]),
    pytest.param(from_a_script_tree, marks=[TENSORFLOW, BAZEL, FULL, group("upgrade-script")]),
    pytest.param(from_a_wheel_tree, marks=[TENSORFLOW, BAZEL, FULL, group("upgrade-wheel")]),
]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return first_release.unpack(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module", params=ORIGINS)
def released(request, source, tmp_path_factory):
    """A project after the first release's `all` and `lock`."""
    with request.param(tmp_path_factory) as project:
        project.users_files = files_of(project)
        with first_release.in_use(source):
            result = project.opbuild("all")
            project.opbuild("lock")
        with Checkpoint(project, result) as checkpoint:
            yield checkpoint


@pytest.fixture
def project(released):
    return released.restore()


@pytest.fixture
def library(released):
    """The library, as the release's JSON describes it."""
    return released.result.document["libraries"][0]


def files_of(project):
    """Return the project's files, without the lock and what git and Bazel keep there."""
    paths = {path for path in project.root.rglob("*") if path.is_file()}
    return {path for path in paths if {".git", "opbuild.lock"}.isdisjoint(path.parts)}


def compiled_by_bazel(project):
    objects = (project.root / "tree/bazel-out").resolve().rglob("*.o")
    return {path: path.stat().st_mtime_ns for path in objects}


def test_after_one_rebuild_it_works_and_is_fresh(released, project, library):
    before, path = released.result, project.root / library["path"]
    record, objects = project.record(path), compiled_by_bazel(project)

    if "build_pip_package" in before.states:  # A tree needs more packages now, as CHANGELOG says.
        project.opbuild("all")
        project.opbuild("lock")
    after = project.opbuild("all", "--locked")

    assert before.states.keys() <= after.states.keys()
    assert fields(before.document) <= fields(after.document)
    now = after.document["libraries"][0]
    assert (library | {"ops": now["ops"]}).items() <= now.items()
    assert all(
        old.items() <= new.items() for old, new in zip(library["ops"], now["ops"], strict=True)
    )
    assert after.codes("warning") == before.codes("warning")
    assert fields(record) <= fields(project.record(path))
    for name in ("format", "tensorflow", "tools"):
        assert project.record(path)[name] == record[name]
    assert compiled_by_bazel(project) == objects
    assert bool(objects) == ("build_pip_package" in before.states)

    assert project.opbuild("status", "--check").calls == []
    again = project.opbuild("all", "--locked")
    assert set(again.ran) <= {"test:Scale"}
    assert again.calls == []
    assert project.scaled(library["module"], library["ops"][0]["python"]) == 2
    project.opbuild("clean")
    assert files_of(project) == project.users_files


@pytest.mark.full
def test_before_a_rebuild_its_library_and_its_record_are_used(project, library):
    assert project.scaled(library["module"], library["ops"][0]["python"]) == 2
    assert "built for the installed TensorFlow" in project.opbuild("doctor", library["path"]).stderr
    assert project.opbuild("status").codes("warning") == []


def test_lock_writes_the_same_file(project):
    lock = project.root / "opbuild.lock"
    before = lock.read_text()
    project.opbuild("lock")
    assert lock.read_text() == before


@pytest.mark.full
@pytest.mark.venv
def test_a_small_package_is_kept_and_installed_again_by_the_releases_lock(source, tmp_path):
    project, release = Project(tmp_path), SmallRelease.make(tmp_path)
    project.use_wheelhouse(release)
    project.write("opbuild.toml", '[tensorflow]\npackage = "tensorflow-cpu"\n')
    with first_release.in_use(source):
        project.opbuild("all")
        project.opbuild("lock")
    write_wheel(release.wheelhouse, "numpy", "1.19.6")

    project.opbuild("all", "--locked")
    assert project.opbuild("status", "--check").calls == []
    project.opbuild("clean")
    assert not (project.root / ".opbuild").exists()

    project.opbuild("all", "--locked")
    (numpy,) = project.root.glob(".opbuild/venv/lib/*/site-packages/numpy-*")
    assert numpy.name == "numpy-1.19.5.dist-info"
