"""`verify` stays fresh only while the dynamic loader would find the same libraries."""

import pytest

from support import prebuilt
from support.tiny_project import TinyProject

pytestmark = [pytest.mark.tensorflow, pytest.mark.xdist_group("loader-inputs")]

VERIFY = "verify:Scale"
FIRST_STATE = """
rm -rf early lib/libdep.so.1 lib/libinner.so.1
ln -s libdep.so.1.0 lib/libdep.so.1
ln -s libinner.so.1.0 lib/libinner.so.1
"""


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    """The op needs libdep.so.1, which needs libinner.so.1. Each is a link, in the rpath's `lib`."""
    project = TinyProject(tmp_path_factory.mktemp("loader"))
    project.write("lib/inner.c", "int inner() { return 2; }")
    project.write("lib/dep.c", "int inner();\nint val() { return inner(); }")
    project.shell(
        "cd lib && gcc -shared -fPIC -xc /dev/null -o empty.so"
        " && gcc -shared -fPIC inner.c -Wl,-soname,libinner.so.1 -o libinner.so.1.0"
        " && gcc -shared -fPIC dep.c libinner.so.1.0 -Wl,-soname,libdep.so.1,-rpath,'$ORIGIN'"
        " -o libdep.so.1.0"
    )
    rpath = f"-Wl,-rpath,{project.root}/early:{project.root}/lib"
    prebuilt.declare(project, "", ["lib/libdep.so.1.0", rpath])
    return project


@pytest.fixture
def project(linked):
    linked.shell(FIRST_STATE)
    linked.opbuild("all")
    return linked


@pytest.mark.parametrize(
    "change",
    [
        pytest.param("ln -sfn empty.so lib/libdep.so.1", id="link retargeted"),
        pytest.param("rm lib/libdep.so.1", id="link deleted"),
        pytest.param("rm lib/libinner.so.1", id="link of an indirect library deleted"),
        pytest.param("mkdir early && cp lib/empty.so early/libdep.so.1", id="earlier on the rpath"),
    ],
)
def test_a_change_that_breaks_the_load_is_caught(project, change):
    project.shell(change)
    assert project.opbuild("status").states[VERIFY] == "stale"
    assert project.opbuild("all", status=3).states[VERIFY] == "failed"


def test_a_library_that_appears_on_ld_library_path_is_caught(project):
    elsewhere = {"LD_LIBRARY_PATH": str(project.root / "early")}
    project.shell("mkdir early")
    project.opbuild("all", env=elsewhere)
    project.shell("cp lib/empty.so early/libinner.so.1")
    assert project.opbuild("status", env=elsewhere).states[VERIFY] == "stale"


def test_a_library_that_the_loader_does_not_try_changes_nothing(project):
    project.shell("mkdir early && cp lib/empty.so early/libother.so.1")
    assert project.opbuild("status", "--check").calls == []
