"""`init` among existing sources. The compiler and the linker are real, and TensorFlow is tiny."""

import pytest

from support.tiny_project import marked, marks_in
from support.tiny_tensorflow import INCLUDE, calling, kernel, op


def defining(function, more=""):
    return f"{more}\nint {function}() {{ return 1; }}\n"


def sources(config):
    return {name: table["sources"] for name, table in config["ops"].items()}


def test_undefined_symbols_lead_to_the_files_that_define_them(project):
    config = project.adopt(
        {
            "a.cc": op("A", '#include "api.h"\nint a = Seven();'),
            "include/api.h": "int Seven();",
            "src/entry.cpp": defining("Seven", f"#include <deep/x.h>\n{calling('Eight')}"),
            "third/deep/x.h": "",
            "src/pasted.cc": '#include "eight.h"\nint JOINED(Ei, ght)() { return 8; }',
            "src/eight.h": "int Eight();\n#define JOINED(a, b) a##b",
            "src/unrelated.cc": defining("Nine"),
            "src/entry_test.cc": defining("Seven", "int main() {}"),
        }
    )
    assert config["ops"] == {
        "A": {
            "sources": ["a.cc", "src/entry.cpp", "src/pasted.cc"],
            "include_dirs": ["include", "third"],
            "provides": ["A"],
        }
    }
    assert project.compiled == ["a.cc", "src/entry.cpp", "src/pasted.cc"]
    library = (project.root / "build/A.so").read_bytes()
    project.build(tensorflow=project.tensorflow, force=True)
    assert (project.root / "build/A.so").read_bytes() == library


def test_a_kept_object_is_stale_after_an_edit_to_its_header(project):
    project.adopt({"a.cc": op("Lib", '#include "h.h"'), "include/h.h": marked(1)})
    project.write("include/h.h", marked(2))
    project.build(tensorflow=project.tensorflow)
    assert project.marks() == {"value": "2"}


def test_code_that_two_libraries_use_becomes_a_helper(project):
    config = project.adopt(
        {
            "a.cc": op("A", calling("Util") + calling("OnlyA")),
            "b.cc": op("B", calling("Util")),
            "util.cc": defining("Util"),
            "only_a.cc": defining("OnlyA"),
        }
    )
    assert config["helpers"] == {"common": {"sources": ["util.cc"]}}
    assert sources(config) == {"A": ["a.cc", "only_a.cc"], "B": ["b.cc"]}
    assert [table["uses"] for table in config["ops"].values()] == [["common"]] * 2


def test_overloads_go_to_the_libraries_that_are_nearest(project):
    files = {}
    for version in "12":
        files[f"v{version}/util.cc"] = defining("Util", marked(version))
        for name in "AB":
            files[f"v{version}/{name}.cc"] = op(f"{name}{version}", calling("Util"))
    for name in project.adopt(files)["ops"]:
        assert marks_in((project.root / f"build/{name}.so").read_bytes()) == {"value": name[1]}


def test_ops_that_call_each_other_are_one_library(project):
    config = project.adopt({"a.cc": op("A", calling("InB")), "b.cc": op("B", defining("InB"))})
    assert sources(config) == {"A": ["a.cc", "b.cc"]}


def test_the_preprocessor_says_what_is_registered(project):
    macros = '#define NAMED(x) "My>" #x\n#define DEFINE(x) REGISTER_OP(NAMED(x))\n'
    config = project.adopt(
        {
            "macros.h": INCLUDE + macros,
            "ops.cc": '#include "macros.h"\nDEFINE(Aaa);\n#if 0\nREGISTER_OP("Off");\n#endif',
            "float.cc": INCLUDE + kernel("My>Aaa", constraint='.TypeConstraint<float>("T")'),
            "int.cc": f'{INCLUDE}constexpr char kName[] = "My>Aaa";\n'
            + kernel("X", constraint='.TypeConstraint<int>("T")').replace('"X"', "kName"),
            "comment.cc": '// REGISTER_OP("Comment");',
        }
    )
    assert config["ops"] == {
        "Aaa": {"sources": ["float.cc", "int.cc", "ops.cc"], "provides": ["My>Aaa"]}
    }


def test_of_two_files_of_one_name_it_takes_the_one_with_the_included_header(project):
    config = project.adopt(
        {
            "ops/a.cc": op("A", '#include "kernels/coder.h"\nint a = Code();'),
            "kernels/coder.h": "int Code();",
            "kernels/coder.cc": defining("Code", '#include "coder.h"'),
            "lite/coder.h": "int Code();",
            "lite/coder.cc": defining("Code", '#include "coder.h"'),
        }
    )
    assert sources(config) == {"A": ["kernels/coder.cc", "ops/a.cc"]}


def test_tests_programs_and_copies_are_left_out(project):
    config = project.adopt(
        {
            "a.cc": op("A", '#include "part.cc"\n#ifdef DEMO\nint main() {}\n#endif'),
            "part.cc": INCLUDE + kernel("A", "GPU"),
            "a_old.cc": op("A"),
            "backup/kernel.cc": INCLUDE + kernel("A"),
            "tool.cc": op("Tool", "int main() {}"),
            "tests/fixture.cc": op("OnlyForTests"),
            "check.cc": '#include "a.cc"\nint main() {}',
            "env/pyvenv.cfg": "",
            "env/theirs.cc": op("Theirs"),
        }
    )
    assert config["ops"] == {"A": {"sources": ["a.cc"], "provides": ["A"]}}
    assert "Left out a_old.cc: a.cc registers the same op or kernel" in project.report.notes


def test_of_two_copies_it_takes_the_one_that_compiles(project):
    config = project.adopt({"a.cc": op("A", "int broken = ;"), "a_v2.cc": op("A")})
    assert sources(config) == {"A": ["a_v2.cc"]}


def test_openmp_and_installed_libraries_are_found(project):
    config = project.adopt(
        {
            "a.cc": op("A", f"#include <resolv.h>\n{calling('Sum')}auto a = ns_name_ntol;"),
            "sum.cc": "int n;\nint Sum() {\n#pragma omp parallel\nn = 1;\nreturn n; }",
        }
    )
    assert (config["ops"]["A"]["copts"], config["ops"]["A"]["libs"]) == (["-fopenmp"], ["resolv"])


CMAKE = """\
project(my_ops)  # A comment (with brackets)
file(GLOB_RECURSE OPS "${CMAKE_CURRENT_SOURCE_DIR}/src/*.cc")
list(REMOVE_ITEM OPS src/c.cc)
add_library(${PROJECT_NAME} SHARED
    ${OPS})
set_target_properties(my_ops PROPERTIES PREFIX "" OUTPUT_NAME _mine)
"""
MAKEFILE = """\
SRCS := $(wildcard src/[ab].cc)
OBJS = $(patsubst %.cc,%.o,$(SRCS))
out/_mine.so: $(OBJS)
\t$(CXX) -shared $^ -o $@
"""
BUILD = """\
cc_library(name = "b", srcs = glob(["b*.cc"]))
my_macro(name = "_mine.so", srcs = ["a.cc"], deps = [":b"])
"""
STATEMENTS = {
    "CMakeLists.txt": CMAKE,
    "Makefile": MAKEFILE,
    "src/Makefile": "_mine.so: a.o \\\r\n  b.o\r\n",
    "src/compile.sh": 'NAME=_mine\ng++ -shared a.cc "b.cc" \\\n  -o ${NAME}.so $(python flags.py)',
    "src/BUILD": BUILD,
    "setup.py": 'files = ["src/a.cc", "src/b.cc"]\nExtension("pkg._mine", sources=files)',
    "use.py": 'lib = tf.load_op_library(find("_mine.so"))\nlib.a(lib.b(1))',
}


@pytest.mark.parametrize("name", STATEMENTS)
def test_the_projects_own_files_give_the_name_and_the_grouping(project, name):
    files = {f"src/{letter.lower()}.cc": op(letter) for letter in "ABC"}
    files["other.py"] = 'tf.load_op_library("c_lib.so").c()'
    config = project.adopt(files | {name: STATEMENTS[name]})
    assert sources(config) == {"_mine": ["src/a.cc", "src/b.cc"], "c_lib": ["src/c.cc"]}


@pytest.mark.parametrize(
    "path",
    [
        'os.path.join(os.path.dirname(os.path.abspath(__file__)), "lib", "pkg.so")',
        'str(Path(__file__).resolve().parent / "lib/pkg.so")',
        'resource_loader.get_path_to_datafile("lib/pkg.so")',
    ],
)
def test_the_library_goes_where_the_projects_python_looks_and_hides_no_package(project, path):
    loader = f"PATH = {path}\nops = tf.load_op_library(PATH)"
    config = project.adopt({"a.cc": op("A"), "b.cc": op("B"), "pkg/__init__.py": loader})
    assert config["ops"] == {
        "pkg": {
            "sources": ["a.cc", "b.cc"],
            "provides": ["A", "B"],
            "output": "pkg/lib/pkg.so",
            "module": "pkg_ops",
        }
    }


def test_a_path_that_is_given_to_the_projects_own_loader_is_the_output(project):
    files = {"pkg/__init__.py": "", "pkg/image/__init__.py": 'ops = Lazy("native/image/_a.so")'}
    files["pkg/native/image/BUILD"] = 'cc_binary(name = "_a.so", srcs = ["a.cc"])'
    files["pkg/text.py"] = 'ctypes.CDLL("native/other.so")'
    config = project.adopt(files | {"pkg/native/image/a.cc": op("A"), "b.cc": op("B")})
    assert config["ops"]["_a"]["output"] == "pkg/native/image/_a.so"
    assert "output" not in config["ops"]["B"]


def test_a_library_that_was_built_by_hand_stays_out_of_the_way(project):
    loader = 'tf.load_op_library(os.path.dirname(__file__) + "/a.so")'
    config = project.adopt({"a.cc": op("A"), "use.py": loader, "a.so": "mine"})
    assert "output" not in config["ops"]["a"]


@pytest.mark.full
def test_of_200_sources_none_is_compiled_twice(project):
    files = {"CMakeLists.txt": "file(GLOB S ops/*.cc)\nadd_library(all SHARED ${S})"}
    for number in range(40):
        files[f"ops/op{number}.cc"] = op(f"Op{number}", calling(f"f{number}_"))
    for number in range(160):
        follows = calling(f"f{number + 40}_") if number < 120 else '#include "last.h"'
        files[f"lib/f{number}.cc"] = defining(f"f{number}_", follows)
    config = project.adopt(files | {"include/last.h": ""})
    assert len(config["ops"]["liball"]["sources"]) == len(project.compiled) == 200


def test_optional_cuda_sources_are_listed_and_left_off(project):
    guarded = f"#if GOOGLE_CUDA\n{calling('Launch')}{kernel('A', 'GPU')}#endif"
    config = project.adopt({"a.cc": op("A", guarded), "a_gpu.cu.cc": defining("Launch")})
    assert (sources(config), "cuda" in config) == ({"A": ["a.cc", "a_gpu.cu.cc"]}, False)
    assert "To build the CUDA sources of A too, set cuda.enabled." in project.report.notes


NEED_CUDA = {
    "a kernel for the GPU alone": {"b.cc": op("B", device="GPU")},
    "a launcher": {"b.cc": op("B", calling("Launch")), "launch.cu": defining("Launch")},
    "a header": {"b.cc": op("B", "#include <cuda_runtime.h>")},
    "a guard": {"b.cc": f"#if GOOGLE_CUDA\n{op('B')}#endif"},
    "an op in a CUDA source": {"b.cu": op("B")},
}


@pytest.mark.parametrize("case", NEED_CUDA)
def test_without_a_toolkit_it_says_which_library_needs_one(project, case):
    config = project.init({"a.cc": op("A")} | NEED_CUDA[case], "cuda.path=nowhere")
    assert sources(config) == {"A": ["a.cc"], "B": sorted(NEED_CUDA[case])}
    assert "enabled" not in config["cuda"]
    (warning,) = project.report.findings
    assert (warning.library, "set cuda.enabled" in warning.fix) == ("B", True)


def test_where_every_library_needs_cuda_it_is_turned_on(project):
    assert project.init({"b.cc": op("B", device="GPU")}, "cuda.path=nowhere")["cuda"]["enabled"]
    assert [finding.code for finding in project.report.findings] == ["tool-missing"]


def test_where_it_cannot_finish_it_writes_its_best_and_says_what_is_missing(project):
    config = project.init(
        {
            "a.cc": op("A", '#include "util.h"\n#include <fftw9.h>'),
            "util.h": "",
            "util.cc": "",
            "b.cc": op("B", calling("Nowhere")),
            "c.cc": op("C", calling("Broken")),
            "broken.cc": defining("Broken", "int x = ;"),
            "d.cc": op("D"),
        }
    )
    assert sources(config) == {
        "A": ["a.cc", "util.cc"],
        "B": ["b.cc"],
        "C": ["broken.cc", "c.cc"],
        "D": ["d.cc"],
    }
    accounts = {finding.library: finding.full_text for finding in project.report.findings}
    assert accounts.keys() == {"A", "B", "C"}
    assert ("fftw9.h" in accounts["A"], "Nowhere()" in accounts["B"]) == (True, True)
    assert "broken.cc" in accounts["C"]


def test_without_a_compiler_it_goes_by_the_text(project):
    files = {"ops/a.cc": op("A", '#include "lib/util.h"'), "lib/util.h": "", "lib/util.cc": ""}
    config = project.init(files, "build.compiler=no-such-compiler")
    assert config["ops"] == {
        "A": {"sources": ["lib/util.cc", "ops/a.cc"], "include_dirs": ["."], "provides": ["A"]}
    }
    assert [finding.code for finding in project.report.findings] == ["tool-missing"]


def test_the_sample_op_goes_among_other_code_only_with_a_name(project):
    assert "ops" not in project.init({"mine.cc": "int mine;"})
    assert [finding.code for finding in project.report.findings] == ["no-ops"]
    assert not (project.root / "ops").exists()
    (project.root / "opbuild.toml").unlink()
    assert sources(project.init({}, name="Fresh")) == {"Fresh": ["ops/fresh.cc"]}


def test_a_name_picks_one_library_and_no_other_is_compiled(project):
    config = project.adopt({"a.cc": op("A"), "b.cc": op("B")}, name="B")
    assert (sources(config), project.compiled) == ({"B": ["b.cc"]}, ["b.cc"])


def test_a_listed_file_that_only_registers_itself_is_taken(project):
    config = project.adopt(
        {
            "CMakeLists.txt": "add_library(foo SHARED a.cc factory.cc registry.cc unused.cc)",
            "CMakeCache.txt": "",
            "a.cc": op("A"),
            "factory.cc": calling("Register"),
            "registry.cc": defining("Register"),
            "unused.cc": defining("Unused"),
        }
    )
    assert sources(config) == {"libfoo": ["a.cc", "factory.cc", "registry.cc"]}


def test_what_registers_something_and_is_left_out_is_named(project):
    config = project.adopt(
        {
            "ops/CMakeLists.txt": "",
            "ops/CMakeCache.txt": "",
            "ops/hypothesis_test_op.cc": op("Fact"),
            "ops/fact_test.cc": op("Fixture"),
            "ops/mat_mul.cc": INCLUDE + kernel("MatMul"),
            "out/CMakeCache.txt": "",
            "out/copy.cc": op("Copied"),
        }
    )
    assert sources(config) == {"Fact": ["ops/hypothesis_test_op.cc"]}
    assert [note for note in project.report.notes if note.startswith("Left out")] == [
        "Left out ops/fact_test.cc: it seems to be a test or a program",
        "Left out ops/mat_mul.cc: no source in the project defines its op, MatMul",
    ]


def test_one_python_file_may_load_several_libraries(project):
    loader = 'm = tf.load_op_library("x.so")\nn = tf.load_op_library("y.so")\nm.a(n.b(1))'
    config = project.adopt({"a.cc": op("A"), "b.cc": op("B"), "use.py": loader})
    assert sources(config) == {"x": ["a.cc"], "y": ["b.cc"]}


def test_the_only_library_has_all_ops_where_its_list_cannot_be_read(project):
    makefile = 'SRC = $(shell find . -name "*.cc")\npkg/_all.so: $(SRC)\n'
    config = project.adopt({"a.cc": op("A"), "b.cc": op("B"), "Makefile": makefile})
    assert sources(config) == {"_all": ["a.cc", "b.cc"]}


@pytest.mark.parametrize(
    ("spelling", "header", "keys"),
    [
        ("../include/h.h", "include/h.h", {"include_dirs": ["src"]}),
        ("project/src/h.h", "src/h.h", {"include_dirs": [".."]}),
        ("ext/h.h", "../outside/include/ext/h.h", {"include_dirs": ["linked/include"]}),
        ("error.h", "include/error.h", {"copts": ["-iquoteinclude"]}),
        ("h.h", "lib/h.h", {"copts": ["-iquotelib"]}),
    ],
)
def test_headers_in_odd_places(project, spelling, header, keys):
    project.link("linked", "../outside")
    source = op("A", f'#include "{spelling}"\n#include <ctime>\nint a = VALUE;')
    files = {"src/ops/a.cc": source, header: "#define VALUE 1", "lib/time.h": "#error Not libc's."}
    table = project.adopt(files)["ops"]["A"]
    assert table == {"sources": ["src/ops/a.cc"], "provides": ["A"]} | keys


def test_a_build_files_macros_and_archives_are_taken_where_they_are_needed(project):
    project.write("../u.cc", defining("InArchive"))
    project.shell("mkdir lib && g++ -fPIC -c ../u.cc -o ../u.o && ar rcs lib/libu.a ../u.o")
    makefile = "FLAGS = -DDIM=3 -DUNUSED -DGOOGLE_CUDA=1 -Llib -lu -lother"
    source = op("A", f"int a[DIM];\n{calling('InArchive')}")
    table = project.adopt({"a.cc": source, "Makefile": makefile})["ops"]["A"]
    assert (table["defines"], table["libs"]) == (["DIM=3"], ["lib/libu.a"])
