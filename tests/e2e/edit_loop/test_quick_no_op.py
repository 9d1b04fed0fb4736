"""A repeated no-op imports neither typer nor pydantic, and any difference takes the full path."""

import fcntl
import os
import shutil
import subprocess

import pytest

from support import no_op, prebuilt
from support.checkpoint import Checkpoint
from support.project import OPBUILD, Project
from support.toolbox import OLD, script

pytestmark = [pytest.mark.tensorflow, pytest.mark.xdist_group("quick-no-op")]

SOURCE = '#include "val.h"\nint val() { int unused; return VAL; }\n'


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("quick"))
    prebuilt.declare(project, SOURCE, keys='copts = ["-Wall"]\ninclude_dirs = ["first", "second"]')
    project.edit("opbuild.toml", '["val.c"]', '["*.c"]')
    project.write("second/val.h", "#define VAL 2\n")
    project.opbuild("all")
    with Checkpoint(project) as checkpoint:
        yield checkpoint


@pytest.fixture
def project(built):
    return built.restore()


@pytest.mark.parametrize(
    "arguments", [["all"], ["op", "Scale", "--json"], ["all", "-v", "--config=opbuild.toml"]]
)
def test_the_output_is_the_same(project, arguments):
    output = no_op.settle(project, *arguments)
    assert "unused variable" in output[2]
    assert no_op.run(project, *arguments, UNRELATED="1") == (output, True)


def test_the_fingerprint_has_all_that_the_run_looked_at(project):
    no_op.assert_fingerprint_is_complete(project, "all", "--json")


def edit_in_place(project):
    path = project.root / "second/val.h"
    before = path.stat()
    path.write_text("#define VAL 3\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "a header, with its size and mtime kept": edit_in_place,
    "a header that hides another": lambda project: project.write("first/val.h", "#define VAL 4"),
    "a new source": lambda project: project.write("more.c", "int more;"),
    "the config": lambda project: project.edit("opbuild.toml", "-Wall", "-Wextra"),
    "a deleted output": lambda project: (project.root / "build/Scale.so").unlink(),
    "a deleted record": lambda project: (project.root / ".opbuild/records/op-Scale.json").unlink(),
    "a variable": lambda project: project.env.update(CPATH="first"),
    "the compiler": lambda project: script(project.cxx, 'exec g++ -DOTHER "$@"'),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_built(project, change):
    no_op.settle(project, "all")
    CHANGES[change](project)
    (status, stdout, _), was_quick = no_op.run(project, "all")
    assert (status, was_quick) == (0, False)
    assert stdout.startswith("op:Scale ")


def test_another_python_behind_the_same_name_is_seen(project):
    """A pyenv shim chooses by files that opbuild does not know of."""
    choice = project.write("../choice", str(OLD.python))
    shim = script(project.bin / "shim", f'exec "$(cat {choice})" "$@"')
    no_op.settle(project, "all", "--python", shim)
    assert no_op.run(project, "all", "--python", shim)[1]
    choice.write_text("/bin/false")
    (status, _, stderr), _ = no_op.run(project, "all", "--python", shim)
    assert (status, "is not a working Python" in stderr) == (4, True)


def test_a_damaged_fingerprint_takes_the_full_path(project):
    output = no_op.settle(project, "all")
    (kept,) = project.root.glob(".opbuild/no-ops/*")
    kept.write_bytes(kept.read_bytes().replace(b"nothing", b"NOTHING"))
    assert no_op.run(project, "all") == (output, False)


def test_a_test_command_runs_every_time(project):
    project.edit("opbuild.toml", "copts", 'test = ["true"]\ncopts')
    for _ in range(2):
        assert "test:Scale" in no_op.settle(project, "all")[1]


def test_it_waits_for_another_run_and_does_not_repeat_that(project):
    output = no_op.settle(project, "all")
    held = os.open(project.root, os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_EX)
    with project.start("all") as waiting:
        first_line = waiting.stderr.readline()
        os.close(held)
        waiting.communicate()
    assert first_line.startswith("Waiting for")
    assert no_op.run(project, "all")[0] == output


def test_output_that_cannot_be_written_is_still_an_error(project):
    no_op.settle(project, "all", "--json")
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = subprocess.run(
            [*OPBUILD, "all", "--json"],
            cwd=project.root,
            env=project.env,
            stdout=full,
            stderr=subprocess.PIPE,
        )
    assert (done.returncode, b"Cannot write" in done.stderr) == (1, True)


def test_a_copy_of_the_project_speaks_of_its_own_folder(project):
    no_op.settle(project, "all")
    project.root = shutil.copytree(project.root, project.root.with_name("copy"))
    assert f"{project.root}/build/Scale.so" in no_op.run(project, "all")[0][1]


def test_run_warns_of_a_stale_library(project):
    assert project.plain("run", "true").stderr == ""
    edit_in_place(project)
    done = project.plain("run", "echo", "ran")
    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert done.stderr == "Scale is stale: second/val.h changed. Run `opbuild op Scale`.\n"
    project.opbuild("op", "Scale")
    assert project.plain("run", "true").stderr == ""
    (project.root / "val.c").unlink()
    assert project.plain("run", "true").stderr == ""
