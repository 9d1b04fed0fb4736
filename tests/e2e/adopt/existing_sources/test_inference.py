"""What `init` infers from headers, file names, build rules and loaders."""

import pytest

from support import tiny_tensorflow
from support.tiny_tensorflow import INCLUDE, op

LARGE = {f"op{n}.cc": op(f"Op{n}") for n in range(11)}


def test_a_header_found_through_the_root_belongs_to_the_project(project):
    files = {"p/ops.h": INCLUDE + 'REGISTER_OP("InHeader");'}
    files["p/a.cc"] = '#include "p/ops.h"\n' + op("InSource")
    (table,) = project.init(files)["ops"].values()
    assert table["include_dirs"] == ["."]
    assert table["provides"] == ["InHeader", "InSource"]


def test_a_header_that_is_found_through_an_absolute_copt_is_the_projects_own(project):
    files = {"a.cc": "#include <a.h>", "include/a.h": op("A")}
    config = project.init(files, f'build.copts=["-I{project.root}/include"]')
    assert config["ops"]["A"]["provides"] == ["A"]


def test_the_headers_of_a_tensorflow_installed_in_the_project_are_foreign(project):
    project.tensorflow = tiny_tensorflow.make(project.root / ".venv")
    project.env["PYTHONPATH"] = str(project.tensorflow.parent)
    project.write(".venv/tensorflow/tensorflow/threads.h", "int omp_get_max_threads();")
    config = project.init({"a.cc": op("A", '#include "tensorflow/threads.h"')})
    assert project.report.findings == []
    assert config["ops"]["A"] == {"sources": ["a.cc"], "provides": ["A"]}


@pytest.mark.parametrize("name", [None, "Op1"])
def test_a_guess_adds_the_sources_named_after_headers_to_those_of_the_rule(project, name):
    rules = "add_library(core SHARED lib/sum.cc)\nfile(GLOB S *.cc)\n"
    rules += "add_library(all MODULE ${S} src/util.cc)\ntarget_link_libraries(all core)"
    files = LARGE | {"CMakeLists.txt": rules, "lib/sum.h": "", "lib/sum.cc": ""}
    files |= {"src/util.h": "", "src/util.cc": "", "src/util_test.cc": ""}
    includes = '#include "lib/sum.h"\n#include "src/util.h"\n#include <absent.h>'
    files["op1.cc"] = op("Op1", includes)
    (table,) = project.init(files, "build.jobs=1", name=name)["ops"].values()
    assert set(table["sources"]) - LARGE.keys() == {"lib/sum.cc", "src/util.cc"}


def test_a_guess_adds_no_namesake_of_a_source_in_the_rule(project):
    files = {"CMakeLists.txt": "add_library(all SHARED a.cc src/util.cc)"}
    files |= {"a.cc": op("A", '#include "util.h"\n#include <absent.h>')}
    files |= {"util.h": "", "util.cc": "", "src/util.cc": ""}
    assert project.init(files)["ops"]["liball"]["sources"] == ["a.cc", "src/util.cc"]


def test_a_name_takes_the_duplicate_that_a_large_library_builds(project):
    files = LARGE | {"op1_grad.cc": op("Op1Grad"), "dead.cc": op("Op1Grad")}
    files["CMakeLists.txt"] = "file(GLOB S op*.cc)\nadd_library(all SHARED ${S})"
    assert project.adopt(files, name="Op1")["ops"]["Op1"]["sources"] == ["op1.cc", "op1_grad.cc"]


@pytest.mark.parametrize(("folder", "output"), [("pkg", "pkg/_a.so"), ("other", None)])
def test_a_bare_library_name_refers_to_the_bazel_rule_in_the_same_folder(project, folder, output):
    files = {"pkg/BUILD": 'cc_binary(name = "_a.so", srcs = ["a.cc"])', "pkg/a.cc": op("A")}
    files[f"{folder}/use.py"] = 'ops = load_module("_a.so")'
    assert project.init(files)["ops"]["_a"].get("output") == output


def test_the_path_given_to_a_loader_may_be_computed(project):
    files = {"pkg/ops/BUILD": 'cc_binary(name = "_a.so", srcs = ["a.cc"])', "pkg/ops/a.cc": op("A")}
    files["pkg/__init__.py"] = 'ops = load_module(os.path.join("ops", "_a.so"))'
    assert project.init(files)["ops"]["_a"]["output"] == "pkg/ops/_a.so"


def test_a_guess_adds_the_namesake_of_a_source_with_an_op(project):
    files = {"CMakeLists.txt": "add_library(all SHARED sum.cc)", "lib/sum.h": "", "lib/sum.cc": ""}
    files["sum.cc"] = op("Sum", '#include "lib/sum.h"\n#include <absent.h>')
    assert project.init(files)["ops"]["liball"]["sources"] == ["lib/sum.cc", "sum.cc"]
