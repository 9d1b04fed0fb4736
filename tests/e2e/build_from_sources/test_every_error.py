"""A failed build shows each distinct error once, at the user's line, with its own hint."""

import pytest

from support import corpus, toolbox
from support.tiny_project import TinyProject
from support.toolbox import NEW

# A phrase of each hint, and the edits that the hint asks for.
PORTING = {
    "Remove the #include": [('#include "tensorflow/core/lib/gtl/stl_util.h"', "")],
    "Write Status()": [("Status::OK()", "Status()")],
    "write TF_GUARDED_BY": [(" GUARDED_BY", " TF_GUARDED_BY")],
    "Use a Tensor": [("PersistentTensor", "Tensor"), ("total_.AccessTensor(context)", "&total_")],
    "allocate_temp(dtype, shape, &tensor)": [
        ("allocate_persistent(", "allocate_temp("),
        ("&total_, &total)", "&total_)"),
        ("Tensor* total = nullptr;", "Tensor* total = &total_;"),
    ],
    "absl::StartsWith(text, part)": [
        ("word.starts_with(prefix_)", "absl::StartsWith(word, prefix_)"),
        ("<algorithm>", '<algorithm>\n#include "absl/strings/match.h"'),
    ],
    "std::string(text)": [("word.ToString()", "std::string(word)")],
    "std::max<int64_t>(a, b)": [("max(", "max<int64_t>("), ("min(", "min<int64_t>(")],
    "variable as int64_t": [("long long limit", "int64_t limit")],
    "flat<tstring>()": [("flat<string>", "flat<tstring>")],
    "error_message() to message()": [("error_message()", "message()")],
}


@pytest.fixture(params=["g++", pytest.param("clang++", marks=pytest.mark.clang)])
def compiler(request):
    return str(toolbox.compiler(request.param))


@pytest.fixture
def tiny(tmp_path):
    project = TinyProject(tmp_path)
    project.write("opbuild.toml", '[build]\njobs = 1\n[ops.Lib]\nsources = ["*.cc"]\n')
    return project


def places(tiny, *assignments):
    """Return the first file and line that each error shows."""
    return [":".join(each.places()[0]) for each in tiny.attempt(*assignments).report.findings]


def test_every_failing_file_is_reported_and_a_shared_header_only_once(tiny):
    tiny.write("shared.h", "int shared = in_header;\n")
    for name in "abc":
        tiny.write(f"{name}.cc", f'#include "shared.h"\nint {name} = unknown_{name};\n')
    tiny.write("d.cc", "int d;")
    assert places(tiny) == ["shared.h:1", "a.cc:2", "b.cc:2", "c.cc:2"]
    assert "d.cc" not in tiny.attempt().compiled


def test_one_error_on_several_lines_is_shown_once(tiny, compiler):
    tiny.write("a.cc", "int a() { return x; }\nint b() { return y + z; }\nint c() { return x; }\n")
    first, second = tiny.attempt(f"build.compiler={compiler}").report.findings
    assert first.message == "Compiling a.cc failed (error 1 of 2). The same error is at a.cc:3."
    assert second.detail.startswith("a.cc:2:")


def test_an_error_in_a_system_template_is_shown_at_the_line_that_uses_it(tiny, compiler):
    sorts = "#include <algorithm>\nstruct A {} a[2];\nvoid f() { std::sort(a, a + 2); }\n"
    tiny.write("a.cc", f"{sorts}int b = c;")
    assert sorted(places(tiny, f"build.compiler={compiler}")) == ["a.cc:3", "a.cc:4"]


def test_a_removed_name_that_an_earlier_error_hides_gets_its_hint_too(tiny, compiler):
    member = "struct A { PersistentTensor total GUARDED_BY(mutex); };\n"
    tiny.write("a.cc", f"{member}namespace gtl {{}}\nvoid f() {{ gtl::STLDeleteElements(0); }}")
    first, second = tiny.attempt(f"build.compiler={compiler}").report.findings
    assert "Use a Tensor" in first.fix
    assert first.fix.count("write TF_GUARDED_BY") == 1
    assert "in a loop" in second.fix


def test_all_missing_headers_are_named_at_once(tiny, compiler):
    tiny.write_all({"a.cc": "#include <one.h>\n#include <my/two.h>\n", "lib/my/two.h": ""})
    first, second = tiny.attempt(f"build.compiler={compiler}").report.findings
    assert "Neither the project nor TensorFlow" in first.fix
    assert "will also fail for lack of my/two.h" in second.message
    assert second.fix.endswith('Add "lib" to include_dirs.')


@pytest.mark.full
@pytest.mark.tensorflow
def test_an_op_for_tensorflow_1_is_ported_in_three_compiles(project, compiler):
    source = (corpus.FOLDER / "tensorflow_1_style.cc").read_text()
    build = f'[build]\ncompiler = "{compiler}"\ncopts = ["-O0"]\n'
    project.configure(NEW, f'{build}[ops.Count]\nsources = ["op.cc"]\n')
    unused = dict(PORTING)
    for _ in range(2):
        project.write("op.cc", source)
        findings = project.opbuild("all", status=1).document["findings"]
        assert all("\nop.cc:" in finding["message"] for finding in findings)
        for phrase in [each for each in unused if any(each in f["fix"] for f in findings)]:
            for old, new in unused.pop(phrase):
                source = source.replace(old, new)
    assert unused == {}
    project.write("op.cc", source)
    project.opbuild("all")
    assert project.evaluate("import count; print(int(count.count_prefixed(['ab', 'b'])))") == "1"


@pytest.mark.full
@pytest.mark.tensorflow
def test_the_wheels_other_headers_and_its_second_library_are_found(project):
    source = '#include "highwayhash/arch_specific.h"\n#include "farmhash.h"\n'
    source += '#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"\n'
    source += "int inputs(tensorflow::XlaOpKernelContext* c) { return c->InputShape(0).dims(); }\n"
    project.write("op.cc", f'{source}REGISTER_OP("Mine");')
    project.configure(NEW, '[ops.Mine]\nsources = ["op.cc"]\ncopts = ["-O0", "-w"]\n')
    findings = project.opbuild("all", status=1).document["findings"]
    folders = sorted({finding["fix"].split('"')[1] for finding in findings}, reverse=True)
    assert folders == [
        "{tf_include}/external/highwayhash",
        "{tf_include}/external/farmhash_archive/src",
    ]
    project.edit("opbuild.toml", "copts", f"include_dirs = {folders}\ncopts")
    advice = project.opbuild("all", status=3).finding("symbol-undefined")
    assert "The use is in op.cc." in advice
    assert advice.endswith('Add "-l:libtensorflow_cc.so.2" to linkopts.')
    project.edit("opbuild.toml", "copts", 'linkopts = ["-l:libtensorflow_cc.so.2"]\ncopts')
    assert project.opbuild("all", status=3).codes() == ["kernel-missing"]
