"""--profile debug, asan and profiling, and the compiler flags that must reach the link."""

import shutil

import pytest

from support import corpus, ops, prebuilt, toolbox
from support.checkpoint import Checkpoint
from support.project import Project
from support.source_tree import SCRIPT, tree_project
from support.toolbox import NEW, OLD, call

pytestmark = [pytest.mark.tensorflow, pytest.mark.xdist_group("profiles")]

ASAN, DEBUG = ("--profile", "asan"), ("--profile", "debug")
READS_PAST = """\
#include <stdlib.h>
int val() {
  int factor = 2;
  volatile int* numbers = calloc(3, sizeof(int));
  if (getenv("READ_PAST")) factor += numbers[3] * 0;
  free((void*)numbers);
  return factor;
}
"""
CALL = "import scale; print(float(scale.scale(1.0)))"
PAST = {"READ_PAST": "1"}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("profiles"))
    prebuilt.declare(project, READS_PAST)
    project.opbuild("all")
    with Checkpoint(project) as checkpoint:
        yield checkpoint


@pytest.fixture
def project(built):
    return built.restore()


def test_a_profile_builds_beside_the_release_and_disturbs_nothing(project):
    release = (project.root / "build/Scale.so").read_bytes()
    assert project.opbuild("status", *DEBUG).states["op:Scale"] == "stale"
    result = project.opbuild("all", *DEBUG)
    assert result.document["libraries"][0]["path"] == str(project.root / "build/debug/Scale.so")
    assert {"-O0", "-g", "-DNDEBUG"} <= set(
        project.record("build/debug/Scale.so")["flags"]["compile"]
    )
    for options in ((), DEBUG):
        again = project.opbuild("all", *options)
        assert (set(again.states.values()), again.calls) == ({"fresh"}, [])
    assert (project.root / "build/Scale.so").read_bytes() == release
    project.opbuild("clean")
    assert not (project.root / "build").exists()


@pytest.mark.full
def test_run_refuses_a_profile_that_is_not_built_and_its_fix_works(project):
    done = project.plain("run", *DEBUG, "python", "-c", CALL)
    assert (done.returncode, "opbuild all --profile debug" in done.stderr) == (2, True)
    project.opbuild("all", *DEBUG)
    assert project.plain("run", *DEBUG, "python", "-c", CALL).stdout == "2.0\n"


@pytest.mark.full
def test_a_dotted_module_picks_the_profile_that_run_was_given(project):
    project.write("val.c", "int val() {\n#ifdef __OPTIMIZE__\nreturn 2;\n#endif\nreturn 3; }")
    project.write("mypkg/__init__.py", "")
    project.edit("opbuild.toml", "sources", 'module = "mypkg.scale"\nsources')
    project.opbuild("all", *DEBUG)
    project.opbuild("all")
    project.opbuild("status", "--check", *DEBUG)
    code = CALL.replace("import", "from mypkg import")
    printed = [project.plain("run", *each, "python", "-c", code).stdout for each in ((), DEBUG)]
    assert printed == ["2.0\n", "3.0\n"]


@pytest.mark.full
@pytest.mark.download
def test_gdb_stops_at_a_breakpoint_in_the_kernel(project):
    gdb = shutil.which("gdb") or toolbox.conda("gdb", "gdb") / "bin/gdb"
    project.opbuild("all", *DEBUG)
    project.write("x.py", CALL)
    commands = ["set breakpoint pending on", "break val.c:5", "run", "print factor"]
    options = ["--batch", "--nx", *(f"--eval-command={command}" for command in commands)]
    done = project.plain("run", *DEBUG, gdb, *options, "--args", "python", "x.py")
    assert 'if (getenv("READ_PAST"))' in done.stdout, done.stderr
    assert "$1 = 2" in done.stdout


def test_the_profiling_build_is_optimised_and_has_the_kernels_lines(project):
    project.opbuild("all", "--profile", "profiling")
    library = "build/profiling/Scale.so"
    flags = project.record(library)["flags"]["compile"]
    release = project.record("build/Scale.so")["flags"]["compile"]
    assert [flag for flag in flags if flag not in release] == ["-g1", "-fno-omit-frame-pointer"]
    symbols = call("nm", library, cwd=project.root).splitlines()
    (address,) = [line.split()[0] for line in symbols if line.endswith(" val")]
    assert "val.c:2" in call("addr2line", "-e", library, address, cwd=project.root)


def test_under_asan_a_test_behind_a_shell_reports_the_users_line(project):
    project.write("test.sh", f'echo "preload: $LD_PRELOAD."; python -c "{CALL}" 2>/dev/null')
    project.edit("opbuild.toml", "sources", 'test = ["sh", "test.sh"]\nsources')
    result = project.opbuild("all", *ASAN, env=PAST, status=3)
    text = result.finding("memory-error")
    assert text.startswith("val.c:5: AddressSanitizer reports heap-buffer-overflow, a read of 4")
    assert "`opbuild run --profile asan sh test.sh`" in text
    assert project.plain("run", *ASAN, "sh", "test.sh").stdout == "preload: .\n2.0\n"


def test_a_sanitizer_in_copts_needs_no_set_up_and_verify_reports_it(project):
    project.write("val.c", READS_PAST + "__attribute__((constructor)) void start() { val(); }")
    project.edit("opbuild.toml", "sources", 'copts = ["-fsanitize=address", "-g"]\nsources')
    assert "val.c:5" in project.opbuild("all", env=PAST, status=3).finding("memory-error")


def test_coverage_in_copts_gives_counts(project):
    project.edit("opbuild.toml", "sources", 'copts = ["--coverage"]\nsources')
    project.opbuild("all")
    assert project.scaled("scale", "scale") == 2
    (counts,) = project.root.glob(".opbuild/objects/Scale/*.gcda")
    assert "Lines executed:100.00%" in call("gcov", "--no-output", counts, cwd=project.root)


@pytest.mark.full
@pytest.mark.parametrize("release", [OLD, NEW], ids=str)
@pytest.mark.parametrize("compiler", ["g++", pytest.param("clang++", marks=pytest.mark.clang)])
def test_check_under_asan_names_the_line_of_a_read_and_a_write(tmp_path, compiler, release):
    text = (corpus.FOLDER / "faulty.cc").read_text()
    planted = text[
        text.index("// call-crash, and memory-error") : text.index("// call-crash: a C++")
    ]
    source = f'#include "{corpus.FOLDER}/corpus.h"\n{planted}ELEMENTWISE(Sound, 2 * x)\n'
    project = Project(tmp_path)
    project.write("ops.cc", source)
    project.configure(release, '[ops.Lib]\nsources = ["ops.cc"]\n')
    project.env["CXX"] = str(toolbox.compiler(compiler))
    found = corpus.errors_by_op(project.opbuild("check", *ASAN, status=3))
    assert set(found) == {"OnePast", "ReadsPast"}
    for op, statement in (("OnePast", "y.data()[y.size()]"), ("ReadsPast", "x[y.size()]")):
        (finding,) = found[op]
        line = source[: source.index(statement)].count("\n") + 1
        assert (finding["code"], finding["message"].split(" ")[0]) == (
            "memory-error",
            f"ops.cc:{line}:",
        )
        done = project.plain("run", *ASAN, "python", finding["script"])
        assert f"ops.cc:{line}" in done.stderr


@pytest.mark.full
@pytest.mark.bazel
def test_a_profile_of_a_target_compiles_only_its_own_sources(tmp_path_factory):
    package = "tensorflow/core/user_ops/resampler"
    name = f"tree/{package}/Resampler.cc"
    with tree_project(SCRIPT, package, tmp_path_factory) as project:
        source = ops.scale_op("Resample").replace("i < y->Num", "i <= y->Num")
        project.write(name, source)
        project.opbuild("all")
        result = project.opbuild("check", *ASAN, status=3)
        assert all(
            each["message"].startswith(name) for each in corpus.errors_by_op(result)["Resample"]
        )
        assert result.actions("op:Resampler") == {"local": 2}
        assert project.opbuild("all", *DEBUG).states["build_pip_package"] == "fresh"

        project.edit(name, "i <= y", "i < y")
        result = project.opbuild("all")
        assert (result.ran, result.actions("op:Resampler")) == (
            ["op:Resampler", "verify:Resampler"],
            {"local": 2},
        )

        assert project.opbuild("bench", "--profile", "profiling").document["benchmarks"]
        library = project.root / "build/profiling/Resampler.so"
        assert "Resampler.cc" in call("objdump", "--dwarf=decodedline", library)
