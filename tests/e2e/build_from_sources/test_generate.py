"""[generate.NAME]: a cached command that runs before the compiles."""

import cProfile
import pstats
import subprocess
import sys
import tracemalloc

import pytest

from opbuild.engine.process import Command
from opbuild.engine.runner import Runner
from opbuild.model.errors import Failure
from support import prebuilt, toolbox
from support.tiny_project import TinyProject
from support.toolbox import NEW, OLD

CONFIG = """
[generate.table]
command = ["sh", "gen.sh", "{generated}/table.h"]
inputs = ["data/*.txt"]
outputs = ["{generated}/table.h"]

[ops.Lib]
sources = ["lib.cc"]

[ops.Other]
sources = ["other.cc"]
"""
SCRIPT = 'echo "#define MARK \\"<value=$(cat data/*.txt | tr -d " \\n")>\\"" > "$1"\n'
FIRST = """
[generate.first]
command = ["cp", "in", "{generated}/first.txt"]
outputs = ["{generated}/first.txt"]
"""


@pytest.fixture
def tiny(tmp_path):
    project = TinyProject(tmp_path)
    project.write_all(
        {
            "opbuild.toml": CONFIG,
            "gen.sh": SCRIPT,
            "data/a.txt": "1",
            "lib.cc": '#include "table.h"\nchar mark[] = MARK;',
            "other.cc": "int other;",
        }
    )
    return project


def test_an_edit_rebuilds_what_depends_on_it_and_nothing_else(tiny):
    tiny.build()
    assert tiny.build().ran == ["generate:table"]
    tiny.write("data/b.txt", "2")
    states = tiny.build(dry_run=True).states
    assert (states["op:Lib"], states["op:Other"]) == ("stale", "fresh")
    build = tiny.build()
    assert (build.ran, build.compiled) == (["generate:table", "op:Lib"], ["lib.cc"])
    assert tiny.marks() == {"value": "12"}


def test_the_same_output_compiles_nothing(tiny):
    tiny.build()
    tiny.write("gen.sh", f"# The command names this file, so it is an input.\n{SCRIPT}")
    assert tiny.build().ran == ["generate:table"]


def test_an_op_that_begins_to_include_an_output_gets_the_new_one(tiny):
    tiny.build()
    tiny.write_all({"other.cc": '#include "table.h"\nchar mark[] = MARK;', "data/a.txt": "7"})
    tiny.build()
    assert b"<value=7>" in (tiny.root / "build/Other.so").read_bytes()


def test_a_program_that_cannot_be_observed_runs_every_time_and_compiles_nothing(tiny):
    tiny.write("gen.sh", SCRIPT.replace("data/*.txt", "data/.hidden").replace("=$(", "=$MORE$("))
    tiny.write("data/.hidden", "1")
    tiny.build()
    status = tiny.build(dry_run=True).report
    (step,) = (step for step in status.steps if step.name == "generate:table")
    assert (step.state, "cannot see all that `sh` reads" in step.reason) == ("fresh", True)
    tiny.forget()
    build = tiny.build()
    assert (build.states["generate:table"], build.calls) == ("ran", [])
    tiny.env["MORE"] = "7"
    tiny.build()
    assert tiny.marks() == {"value": "71"}


def test_generators_run_in_the_order_of_their_files_and_may_write_sources(tiny):
    tiny.write("first.sh", """echo 'char m[] = "<minor='$1'>";' > $2""")
    tiny.write(
        "opbuild.toml",
        """
        [generate.second]
        command = ["cp", "{generated}/first.txt", "{generated}/deep/second.cc"]
        outputs = ["{generated}/deep/second.cc"]
        [generate.first]
        command = ["sh", "first.sh", "{tf_minor}", "{generated}/first.txt"]
        outputs = ["{generated}/first.txt"]
        [ops.Lib]
        sources = ["{generated}/**/*.cc"]
        """,
    )
    tiny.build()
    assert tiny.marks() == {"minor": "22"}


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("true", "did not write .opbuild/generated/table.h."),
        ('touch "$1.tmp"', "It wrote .opbuild/generated/table.h.tmp."),
        ('touch "$1"; exit 3', "exited with status 3"),
    ],
)
def test_an_output_that_was_not_written_is_an_error_even_if_an_old_one_is_there(
    tiny, script, message
):
    tiny.build()
    tiny.write("gen.sh", script)
    (error,) = tiny.attempt().errors
    assert error.code == "build-failed"
    assert message in error.message
    assert list((tiny.root / ".opbuild/generated").iterdir()) == []


def test_an_undeclared_file_lasts_only_while_its_generator_writes_it(tiny):
    tiny.write("gen.sh", f'{SCRIPT}touch "$(dirname "$1")/extra.h"')
    tiny.write("other.cc", '#include "extra.h"')
    tiny.build()
    assert tiny.build().calls == []
    tiny.forget()
    tiny.build()
    tiny.write("gen.sh", SCRIPT)
    assert tiny.attempt().states["op:Other"] == "failed"


def test_the_output_of_a_generator_that_is_gone_is_not_found(tiny):
    tiny.build()
    tiny.write("opbuild.toml", CONFIG.replace("table", "renamed"))
    assert tiny.attempt().state == "failed"


def test_an_output_among_the_users_files_replaces_none_of_them(tiny):
    tiny.write("opbuild.toml", CONFIG.replace("{generated}/", ""))
    tiny.build()
    tiny.write("data/a.txt", "2")
    tiny.build()
    assert tiny.marks() == {"value": "2"}
    edited = tiny.write("table.h", "// mine")
    assert [error.code for error in tiny.attempt().errors] == ["file-in-the-way"]
    assert edited.read_text() == "// mine"


def test_a_missing_program_is_named(tiny):
    (error,) = tiny.attempt('generate.table.command=["no-such-program"]').errors
    assert (error.code, "no-such-program" in error.message) == ("tool-missing", True)


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (['generate.table.inputs=["absent.txt"]'], "absent.txt matches nothing"),
        (['generate.table.outputs=["{generated}/*.h"]'], "is a folder or a glob, not a file"),
        (['generate.table.outputs=["data"]'], "is a folder or a glob, not a file"),
        (['generate.table.outputs=["build/Lib.so"]'], "[ops.Lib] also writes"),
        (["generate.table.outputs=[]"], "it needs outputs"),
        (["generate.table.command=[]"], "it needs a command"),
        (
            [
                'generate.b={command=["true"], inputs=["{generated}/table.h"], outputs=["b.h"]}',
                'generate.table.inputs=["b.h"]',
            ],
            "in a cycle",
        ),
    ],
)
def test_mistakes_are_config_errors(tiny, assignments, message):
    try:
        (finding,) = tiny.attempt(*assignments).errors
    except Failure as failure:
        (finding,) = failure.findings
    assert finding.code == "config-invalid"
    assert message in finding.message


@pytest.mark.full
@pytest.mark.tensorflow
def test_python_is_the_target_python_and_clean_removes_the_outputs(project):
    code = "import sys\nopen(sys.argv[1], 'w').write('#define VAL %d' % sys.version_info[1])"
    project.write("gen.py", code)
    table = '[generate.val]\ncommand = ["python", "gen.py", "val.h"]\noutputs = ["val.h"]'
    prebuilt.declare(project, '#include "val.h"\nint val() { return VAL; }', keys=table)
    assert project.opbuild("all").states["generate:val"] == "ran"
    assert project.scaled("scale", "scale") == 9
    project.opbuild("status", "--check")
    project.write("gen.py", f"{code}\n")
    assert "gen.py changed" in project.plain("run", "true").stderr
    project.opbuild("clean")
    assert not (project.root / "val.h").exists()


PROTO = 'syntax = "proto3";\npackage mine;\nmessage Settings { int32 factor = 1; }\n'
USES_PROTO = """\
#include "ops/settings.pb.h"
extern "C" int val() {
  mine::Settings settings;
  settings.ParseFromString("\\x08\\x05");
  return settings.factor();
}
"""


@pytest.mark.tensorflow
@pytest.mark.download
@pytest.mark.parametrize(
    ("release", "protoc", "package"),
    [(OLD, "3.9.2", "3.9.2"), pytest.param(NEW, "31.1", "6.31.1", marks=pytest.mark.full)],
    ids=str,
)
def test_a_proto_builds_by_following_the_advice_and_the_manual(project, release, protoc, package):
    project.write_all({"ops/settings.proto": PROTO, "ops/val.cc": USES_PROTO})
    kernel = prebuilt.scale_object(release)
    project.configure(release, f'[ops.Scale]\nsources = ["ops/*.cc"]\nlinkopts = ["{kernel}"]\n')
    advice = project.opbuild("all", status=1).finding("build-failed")
    assert f"from ops/settings.proto in a [generate] table, with protoc {protoc}," in advice

    page = (toolbox.REPOSITORY / "docs/shared-code.md").read_text()
    table = page.partition("```toml\n[generate.settings]")[2].partition("\n\n")[0]
    project.edit("opbuild.toml", "[ops", f"[generate.settings]{table}\n[ops")
    project.edit("opbuild.toml", '"ops/*.cc"', '"ops/*.cc", "{generated}/ops/settings.pb.cc"')
    prefix = toolbox.conda(f"protoc-{package}", f"libprotobuf={package}")
    (project.bin / "protoc").symlink_to(prefix / "bin/protoc")
    project.opbuild("all")
    assert project.scaled("scale", "scale") == 5


@pytest.mark.parametrize("word", ["--in=value.txt", "../value.txt"])
def test_a_file_that_the_command_names_is_an_input(tiny, word):
    tiny.write("gen.sh", SCRIPT.replace("data/*.txt", "${2#*=}"))
    tiny.edit("opbuild.toml", 'table.h"]\ninputs', f'table.h", "{word}"]\ninputs')
    for value in "34":
        tiny.write(word.rpartition("=")[2], value)
        tiny.build()
        assert tiny.marks() == {"value": value}


def test_an_output_among_the_users_files_is_known_without_the_state_folder(tiny):
    tiny.write("opbuild.toml", CONFIG.replace("{generated}/", ""))
    tiny.build()
    tiny.forget()
    tiny.write("data/a.txt", "2")
    tiny.build()
    assert tiny.marks() == {"value": "2"}


@pytest.mark.parametrize("folder", ["ops [v2]", "ops*?"])
def test_the_order_holds_in_a_folder_whose_name_looks_like_a_pattern(tmp_path, folder):
    tiny = TinyProject(tmp_path, folder)
    tiny.write("opbuild.toml", CONFIG.replace("data/*.txt", "{generated}/*.txt") + FIRST)
    tiny.write("gen.sh", SCRIPT.replace("data/", ".opbuild/generated/"))
    tiny.write_all({"lib.cc": '#include "table.h"\nchar mark[] = MARK;', "other.cc": "", "in": "5"})
    tiny.build()
    assert tiny.marks() == {"value": "5"}


def test_a_generator_may_make_a_link_among_the_users_files(tiny):
    tiny.write("opbuild.toml", CONFIG.replace("{generated}/", ""))
    tiny.write("gen.sh", 'ln -s "$(cat data/a.txt).h" "$1"')
    for value in "12":
        tiny.write_all({f"{value}.h": f'#define MARK "<value={value}>"', "data/a.txt": value})
        tiny.build()
        assert tiny.marks() == {"value": value}
    tiny.link("table.h", "1.h")
    tiny.link("table.h", "lib.cc")
    assert [error.code for error in tiny.attempt().errors] == ["file-in-the-way"]


@pytest.mark.parametrize("left", [None, "// The user's."])
def test_a_kill_while_it_writes_among_the_users_files_stops_no_later_run(tiny, left):
    tiny.write("opbuild.toml", CONFIG.replace("{generated}/", ""))
    tiny.write("gen.sh", 'printf "#define" > "$1"; kill -KILL $PPID')
    build = "import pathlib; from support import tiny; tiny.build(pathlib.Path.cwd())"
    env = tiny.env | {"PYTHONPATH": str(toolbox.REPOSITORY / "tests")}
    assert subprocess.run([sys.executable, "-c", build], cwd=tiny.root, env=env).returncode == -9
    if left:
        tiny.write("table.h", left)
    tiny.write("gen.sh", SCRIPT)

    tiny.build()

    assert tiny.marks() == {"value": "1"}
    assert [path.read_text() for path in tiny.root.glob("table.h.*")] == [left] * bool(left)


@pytest.mark.parametrize("printed", ["yes 'a line of text'", "tr '\\0' x < /dev/zero"])
def test_memory_stays_bounded_whatever_is_printed(printed):
    tracemalloc.start()
    try:
        command = Command(["sh", "-c", f"echo first; {printed} | head -c 100000000; echo last"])
        output = Runner().run(command, on_output=lambda lines: None).output
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (output[:5], output[-4:], peak < 40 << 20) == ("first", "last", True)


def test_the_work_of_status_is_linear_in_the_number_of_generators(tmp_path):
    def function_calls(count):
        tiny = TinyProject(tmp_path, str(count))
        table = '[generate.g{0}]\ncommand = ["cp", "{0}.txt", "{1}"]\ninputs = ["*.in"]\n'
        table += 'outputs = ["{1}"]\n'
        tables = [table.format(number, f"{{generated}}/{number}.h") for number in range(count)]
        tiny.write_all({"opbuild.toml": "".join(tables), "a.in": ""})
        tiny.write_all({f"{number}.txt": "" for number in range(count)})
        tiny.build()
        with cProfile.Profile() as profile:
            tiny.build(dry_run=True)
        return pstats.Stats(profile).total_calls

    function_calls(1)  # The first run also imports and compiles patterns.
    assert function_calls(80) < 9 * function_calls(10)
