"""`sources` ops against a TensorFlow that is already installed."""

import json
import subprocess
import sys

import pytest

from support import ops
from support.checkpoint import Checkpoint
from support.project import OPBUILD, Project
from support.toolbox import OLD, call

pytestmark = [pytest.mark.tensorflow, pytest.mark.xdist_group("sources")]

TABLE = """
[build]
copts = ["-O0", "-Wall", "-Wunused-parameter"]

[ops.MyScale]
sources = ["ops/**/*"]
exclude = ["**/*_test.cc"]
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A project of three sources, built on the TensorFlow that imports fastest."""
    project = Project(tmp_path_factory.mktemp("sources"), "my próject #1 $HOME")
    project.configure(OLD, TABLE)
    declarations = 'float Factor();\nextern "C" int one(void);\n'
    project.write("ops/scale.cc", ops.scale_op("Scale", "Factor() * one()", declarations))
    project.write(
        "ops/factor/scale.cc", '#include "factor.h"\nfloat Factor() { return kFactor; }\n'
    )
    project.write("ops/factor/factor.h", "constexpr float kFactor = 2;\n")
    project.write("ops/one.c", "int one(void) { int class = 1, unused; return class; }\n")
    project.write("ops/scale_test.cc", "not C++")
    project.write("ops/scale_gpu.cu.cc", "not for the CPU")
    result = project.opbuild("all")
    with Checkpoint(project, result) as checkpoint:
        yield checkpoint


@pytest.fixture
def project(built):
    return built.restore()


def test_all_builds_verifies_and_lists(built, project):
    result = built.result
    assert result.ran == ["clean", "op:MyScale", "verify:MyScale"]
    assert result.compiles == ["one.c", "scale.cc", "scale.cc"]
    (library,) = result.document["libraries"]
    assert (library["name"], library["path"]) == ("MyScale", str(project.root / "build/MyScale.so"))
    assert [(op["name"], op["python"], op["devices"]) for op in library["ops"]] == [
        ("Scale", "scale", ["CPU"])
    ]


def test_own_warnings_are_shown_and_tensorflows_are_counted(built, project):
    assert "unused variable 'unused'" in built.result.finding("compiler-warning")
    assert "warnings from TensorFlow's headers not shown" in built.result.stderr
    assert project.opbuild("all").codes("warning") == ["compiler-warning"]


def test_a_second_run_starts_no_tool(project):
    result = project.opbuild("op", "Scale", cwd=project.root / "ops")
    assert (set(result.states.values()), result.calls) == ({"fresh"}, [])


def test_status_changes_nothing(project):
    def everything():
        return {path: path.stat().st_mtime_ns for path in project.root.rglob("*")}

    project.edit("ops/factor/factor.h", "2", "7")
    before = everything()
    assert project.opbuild("status").reasons["op:MyScale"] == "ops/factor/factor.h changed"
    assert everything() == before


def test_an_edit_compiles_one_file_and_is_verified_without_the_import(project):
    project.edit("ops/factor/factor.h", "2", "3")
    result = project.opbuild("op", "MyScale")
    assert (result.ran, result.compiles) == (["op:MyScale", "verify:MyScale"], ["scale.cc"])
    assert (
        project.evaluate(
            "import my_scale; print(float(my_scale.scale(1.)))", cwd=project.root / "ops"
        )
        == "3.0"
    )
    log = (project.root / ".opbuild/logs/verify-MyScale.log").read_text()
    assert "load.quick_load" in log
    assert "load.examine" not in log


def test_the_compilation_database_holds_commands_that_work(project):
    entries = json.loads((project.root / "build/compile_commands.json").read_text())
    assert len(entries) == 3
    (entry,) = (each for each in entries if each["file"].endswith("factor/scale.cc"))
    call(*entry["arguments"], "-fsyntax-only", cwd=entry["directory"])


def test_an_edit_that_changes_no_code_stops_the_cascade(project):
    project.edit("ops/factor/factor.h", ";", ";  // A comment.")
    result = project.opbuild("op", "MyScale")
    assert (result.ran, len(result.calls)) == (["op:MyScale"], 1)


@pytest.mark.parametrize("output", ["build/MyScale.so", "build/python/my_scale.py"])
def test_a_changed_output_is_kept_and_a_deleted_one_is_restored(project, output):
    path = project.root / output
    good = path.read_bytes()
    path.write_bytes(good + b"mine")
    assert "has been changed since" in project.opbuild("all", status=2).finding("file-in-the-way")
    assert path.read_bytes() == good + b"mine"
    path.unlink()
    result = project.opbuild("all")
    assert f"its output {output} is gone" in result.reasons.values()
    assert (path.read_bytes(), result.calls) == (good, [])


def test_a_failed_build_keeps_the_last_good_library(project):
    good = (project.root / "build/MyScale.so").read_bytes()
    project.edit("ops/one.c", "return class", "return klass")
    result = project.opbuild("all", status=1)
    assert "ops/one.c:1:" in result.finding("build-failed")
    assert result.states["verify:MyScale"] == "skipped"
    assert "klass" in (project.root / ".opbuild/logs/op-MyScale.log").read_text()
    assert (project.root / "build/MyScale.so").read_bytes() == good
    assert project.opbuild("status").states["op:MyScale"] == "stale"


def test_tests_run_every_time_in_the_environment(project):
    def with_test(code):
        return "--set", f'ops.MyScale.test=["python", "-c", "{code}"]'

    passing = with_test("import importlib.util as u; assert u.find_spec('my_scale')")
    assert project.opbuild("all", *passing).ran == ["test:MyScale"]
    assert project.opbuild("op", "MyScale", "--test", *passing).ran == ["test:MyScale"]
    assert project.opbuild("op", "MyScale", *passing).ran == []
    project.opbuild("status", "--check", *passing)
    assert "wrong value" in project.opbuild(
        "all", *with_test("exit('wrong value')"), status=1
    ).finding("test-failed")


def test_run_passes_arguments_output_and_status_through(project):
    code = "import sys; print(sys.argv[1:]); sys.exit(9)"
    done = project.plain(
        "run", "--config", project.root, "python", "-c", code, "--json", "-v", cwd="/"
    )
    assert (done.returncode, done.stdout, done.stderr) == (9, "['--json', '-v']\n", "")
    assert project.opbuild("run", "no-such-program", status=4).codes() == ["tool-missing"]


def test_a_terminal_gets_a_live_list(project):
    project.edit("ops/one.c", "= 1", "= 2")
    typescript = project.bin / "typescript"
    spawn = "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]))"
    with typescript.open("w") as stream:
        subprocess.run(
            [sys.executable, "-c", spawn, *OPBUILD, "all"],
            cwd=project.root,
            env=project.env | {"TERM": "xterm"},
            stdin=subprocess.DEVNULL,
            stdout=stream,
            check=True,
        )
    shown = typescript.read_text()
    assert "\x1b[2K" in shown  # A line is drawn again.
    assert "ran: ops/one.c changed" in shown
    assert "\x1b" not in project.plain("all").stdout


@pytest.mark.full
def test_clean_rebuilds_everything(project):
    result = project.opbuild("all", "--clean")
    assert result.compiles == ["one.c", "scale.cc", "scale.cc"]
    assert result.steps("ran") == ["clean", "op:MyScale", "verify:MyScale"]
    assert result.states["compiler"] == result.states["tensorflow"] == "ran"


def test_clean_removes_only_what_opbuild_made(project):
    project.write("build/notes.txt", "mine")
    project.write("build/python/my_scale.pyi", "mine now")
    project.opbuild("clean")
    left = {str(p.relative_to(project.root)) for p in (project.root / "build").rglob("*.*")}
    assert left == {"build/notes.txt", "build/python/my_scale.pyi"}
    assert not (project.root / ".opbuild").exists()
