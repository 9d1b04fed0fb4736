"""build.cpu, with the real compilers on x86-64."""

import pytest

from support import toolbox
from support.tiny_project import TinyProject
from support.tiny_workspace import TinyWorkspace

SOURCE = """
#ifdef __SSE4_2__
char mark[] = "<sse4=yes>";
#else
char mark[] = "<sse4=no>";
#endif
"""
COMPILERS = ["g++", pytest.param("clang++", marks=pytest.mark.clang)]


@pytest.fixture(params=COMPILERS)
def project(request, tmp_path):
    project = TinyProject(tmp_path)
    project.write("a.c", SOURCE)
    compiler = toolbox.compiler(request.param)
    project.write("opbuild.toml", f'[build]\ncompiler = "{compiler}"\n[ops.Lib]\nsources = ["a.c"]')
    return project


def test_it_reaches_the_code_the_key_and_the_record(project):
    project.build()
    assert (project.marks(), project.record("build/Lib.so")["cpu"]) == ({"sse4": "no"}, None)
    build = project.build("build.cpu=nehalem")
    assert build.reason == "build.cpu changed from unset to nehalem"
    assert project.marks() == {"sse4": "yes"}
    assert project.record("build/Lib.so")["cpu"] == "nehalem"
    assert project.build("build.cpu=nehalem").did_nothing


def test_native_is_recorded_by_the_processors_name(project):
    project.build("build.cpu=native")
    assert project.marks() == {"sse4": "yes"}
    assert project.record("build/Lib.so")["cpu"] != "native"


@pytest.mark.parametrize("level", ["nehalem", "native"])
@pytest.mark.parametrize("flag", ["-march=x86-64", "-mno-sse4.2"])
def test_the_ops_own_flags_win(project, level, flag):
    project.build(f"build.cpu={level}", f'ops.Lib.copts=["{flag}"]')
    assert project.marks() == {"sse4": "no"}


def test_a_later_flag_adds_an_instruction_set_that_the_machine_lacks(project):
    """XNNPACK's kernels do so. No processor since 2016 has XOP."""
    project.write("a.c", SOURCE.replace("__SSE4_2__", "__XOP__"))
    project.build("build.cpu=native", 'ops.Lib.copts=["-mxop"]')
    assert project.marks() == {"sse4": "yes"}


def test_a_level_that_the_machine_lacks_stops_the_run_before_any_compile(project):
    """No processor since 2016 has XOP."""
    build = project.attempt("build.cpu=bdver4")
    (finding,) = build.errors
    assert (finding.code.value, build.report.exit_code) == ("cpu-unsupported", 4)
    assert "XOP" in finding.message
    assert not (project.root / "build").exists()
    assert '"native"' in finding.fix
    project.build("build.cpu=native")


def test_a_value_that_the_compiler_does_not_know(project):
    (finding,) = project.attempt("build.cpu=pentium9").errors
    assert (finding.code.value, "pentium9" in finding.detail) == ("config-invalid", True)


def test_a_value_cannot_hold_another_flag(tmp_path):
    project = TinyProject(tmp_path)
    project.write("opbuild.toml", '[build]\ncpu = "x86-64 -O0"')
    assert "-march" in project.opbuild("status", status=2).finding("config-invalid")


@pytest.mark.full
@pytest.mark.bazel
def test_it_reaches_bazels_compiles(tmp_path):
    with TinyWorkspace(tmp_path) as workspace:
        workspace.use_native_rules()
        workspace.write("main.c", SOURCE)
        workspace.build()
        assert workspace.marks() == {"sse4": "no"}
        workspace.build("build.cpu=native")
        assert workspace.marks() == {"sse4": "yes"}
        assert workspace.record("build/Lib.so")["cpu"] not in (None, "native")
