"""`init` does no work that cannot matter, and says what it knows as soon as it knows it."""

import signal
import subprocess

import pytest
import tomli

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
