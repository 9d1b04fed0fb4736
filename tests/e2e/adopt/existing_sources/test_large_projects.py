"""`init` does no work that cannot matter, and says what it knows as soon as it knows it."""

import signal
import subprocess
import threading
from types import SimpleNamespace

import pytest
import tomli

from opbuild.steps.adoption.trials import TrialCompiles
from support.project import OPBUILD
from support.tiny_tensorflow import INCLUDE, calling, kernel, op
from support.toolbox import OLD, script

ONE_LIBRARY = {"CMakeLists.txt": "file(GLOB S *.cc)\nadd_library(all SHARED ${S})"}
LOADER = 'ops = tf.load_op_library(os.path.dirname(__file__) + "/a.so")\n'


def test_after_a_kernel_fails_nothing_else_of_its_library_is_compiled(project):
    files = {f"op{n}.cc": op(f"Op{n}", calling("Helper")) for n in range(4)}
    files |= {"op9.cc": op("Op9", "#include <absent.h>"), "helper.cc": "int Helper() { return 1; }"}
    config = project.init(files | ONE_LIBRARY, "build.jobs=1")
    assert project.sources_given("-c") == {"op9.cc"}
    assert config["ops"]["liball"]["sources"] == sorted(files)
    (finding,) = project.report.findings
    assert "absent.h" in finding.detail
    cause, compiling = project.notices[1:]
    assert cause.startswith("op9.cc does not compile: fatal error: absent.h")
    assert compiling.startswith("Compiling")


def test_a_name_leaves_the_other_libraries_unread(project):
    files = {"a.cc": op("A"), "b.cc": op("B"), "a_gpu.cc": INCLUDE + kernel("A", "GPU")}
    assert project.adopt(files, name="A")["ops"]["A"]["sources"] == ["a.cc", "a_gpu.cc"]
    assert project.sources_given("-E") == {"a.cc", "a_gpu.cc"}


def test_a_name_takes_only_its_op_and_its_gradient_from_a_large_library(project):
    files = {f"op{n}.cc": op(f"Op{n}") for n in range(11)} | {"grad.cc": op("Op1Grad")}
    files["pkg/__init__.py"] = LOADER.replace("a.so", "liball.so")
    config = project.adopt(files | ONE_LIBRARY, name="Op1")
    assert config["ops"]["Op1"] == {
        "sources": ["grad.cc", "op1.cc"],
        "provides": ["Op1Grad", "Op1"],
    }
    assert project.sources_given("-E") == {"op1.cc", "grad.cc"}


def test_a_loader_in_python_2_still_gives_the_output(project):
    loader = f'print "loading", \\\n  1\ntry:\n  {LOADER}except IOError, e: print e\n'
    assert project.adopt({"a.cc": op("A"), "use.py": loader})["ops"]["a"]["output"] == "a.so"


def test_a_loader_that_cannot_be_parsed_is_named(project):
    project.adopt({"a.cc": op("A"), "use.py": f"{LOADER}x = `1`"})
    assert any(note.startswith("Could not parse use.py.") for note in project.report.notes)


def test_an_extension_stays_in_its_package(project):
    files = {"setup.py": 'Extension("pkg.kernels", ["a.cc"])', "pkg/__init__.py": ""}
    assert project.adopt(files | {"a.cc": op("A")})["ops"]["kernels"]["module"] == "pkg.kernels"
    assert any("remove the Extension for pkg.kernels" in note for note in project.report.notes)


def test_an_extension_without_ops_may_stay_in_setup_py(project):
    project.adopt({"setup.py": 'Extension("fast", ["b.cc"])', "a.cc": op("A"), "b.cc": ""})
    assert not any("Extension" in note for note in project.report.notes)


def test_an_extension_that_only_shares_a_helper_with_an_op_may_stay(project):
    files = {"a.cc": op("A", calling("Helper")), "helper.cc": "int Helper() { return 1; }"}
    project.adopt(files | {"setup.py": 'Extension("fast", ["b.cc", "helper.cc"])', "b.cc": ""})
    assert not any("Extension" in note for note in project.report.notes)


def test_an_extension_may_stay_if_a_name_takes_only_some_of_its_ops(project):
    files = {f"op{n}.cc": op(f"Op{n}") for n in range(12)}
    project.adopt(files | {"setup.py": f'Extension("pkg.all", {list(files)})'}, name="Op1")
    assert not any("Extension" in note for note in project.report.notes)


def test_every_missing_header_is_named_in_one_warning_for_each_fix(project):
    files = {
        "a.cc": op("A", '#include <x.h>\n#include <y.h>\n#include "m.pb.h"'),
        "b.cc": op("B", '#include <z.h>\n#include "m.pb.h"'),
        "m.proto": "",
    }
    project.init(files)
    absent, generated = project.report.findings
    assert absent.message == "Compiling a.cc and b.cc fails for lack of x.h, y.h and z.h."
    assert generated.message == "Compiling a.cc and b.cc fails for lack of m.pb.h."
    assert "m.proto" in generated.fix


def test_a_merged_warning_has_the_headers_that_one_source_only_counts(project):
    headers = [f"x{n}.h" for n in range(10)]
    includes = "".join(f"#include <{header}>\n" for header in headers)
    project.init({"a.cc": op("A", includes), "b.cc": op("B", "#include <z.h>")})
    (finding,) = project.report.findings
    assert finding.message.endswith(f"for lack of {', '.join(headers)} and z.h.")


def test_an_error_in_a_shared_header_is_one_warning(project):
    files = {f"{name}.cc": op(name.upper(), '#include "bad.h"') for name in "ab"}
    project.init(files | {"bad.h": "int x = absent;", "c.cc": op("C", "int y = other;")})
    shared, own = project.report.findings
    assert shared.message.endswith("The same error stops b.cc.")
    assert (shared.library, own.library) == (None, "C")


def test_errors_with_the_same_text_in_two_files_are_both_shown(project):
    project.init({f"{name}.cc": op(name.upper(), "int x = ;") for name in "ab"})
    assert [each.detail.partition(":")[0] for each in project.report.findings] == ["a.cc", "b.cc"]


def test_progress_counts_work_that_overtakes_earlier_work():
    overtaken = threading.Event()
    job = SimpleNamespace(jobs=2, progress=lambda text: "1 / 2" in text and overtaken.set())
    trials = TrialCompiles(SimpleNamespace(project=None, tools=None, job=job), [], None)
    results = trials.in_parallel("reading", lambda slow: slow and overtaken.wait(5), [True, False])
    assert results == [True, False]


@pytest.mark.tensorflow
def test_a_slow_run_shows_progress_and_ctrl_c_leaves_a_config(project):
    project.write("a.cc", '#include "tensorflow/core/framework/op.h"\nREGISTER_OP("A");')
    slow = 'case "$*" in *"-c a.cc"*) sleep 100;; esac\nexec g++ "$@"'
    del project.env["PYTHONPATH"]
    command = [*OPBUILD, "init", "--python", OLD.python]
    command += ["--set", f"build.compiler={script(project.bin / 'slow', slow)}"]
    options = {"cwd": project.root, "env": project.env, "text": True}
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
        assert any("compiling 0 / 1" in line for line in process.stdout)
        process.send_signal(signal.SIGINT)
        assert "`init` was interrupted" in process.stdout.read()
    assert process.returncode == 130
    config = tomli.loads((project.root / "opbuild.toml").read_text())
    assert config["ops"]["A"]["sources"] == ["a.cc"]
