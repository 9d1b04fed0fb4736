"""A fix that rests on the project's files, or on TensorFlow's, is tested by following it."""

import re

import pytest

from support import prebuilt, toolbox
from support.checkpoint import Checkpoint
from support.project import Project
from support.tiny_project import TinyProject
from support.toolbox import NEW, OLD, call

CALLS_SEVEN = "namespace my { int Seven(); }\nint a = my::Seven();\n"
DEFINES_SEVEN = "namespace my { int Seven() { return 7; } }\n"


@pytest.fixture
def tiny(tmp_path):
    project = TinyProject(tmp_path)
    project.write("opbuild.toml", '[ops.Lib]\nsources = ["a.cc"]\n')
    return project


def test_an_undefined_symbol_names_the_file_that_defines_it(tiny):
    tiny.write_all(
        {
            "a.cc": CALLS_SEVEN,
            "another_caller.cc": CALLS_SEVEN.replace("int a", "int b"),
            "namesake.cc": "namespace my { int Seven(int) { return 7; } }",
            "src/entry.cpp": DEFINES_SEVEN,
        }
    )
    fix = tiny.attempt().fix
    assert fix == 'The definition is in src/entry.cpp. Add "src/entry.cpp" to sources.'
    tiny.build('ops.Lib.sources=["a.cc", "src/entry.cpp"]')


def test_it_names_the_helper_or_the_exclusion(tiny):
    tiny.write_all({"a.cc": CALLS_SEVEN, "seven.cc": DEFINES_SEVEN})
    helper = 'helpers.core.sources=["seven.cc"]'
    assert tiny.attempt(helper).fix.endswith('Add "core" to uses.')
    tiny.build(helper, 'ops.Lib.uses=["core"]')
    excluded = ('ops.Lib.sources=["*.cc"]', 'ops.Lib.exclude=["seven.cc"]')
    assert tiny.attempt(*excluded).fix.endswith("Remove seven.cc from exclude.")


def test_a_launcher_in_a_cuda_source_needs_cuda(tiny):
    tiny.write_all({"a.cc": CALLS_SEVEN, "a_g.cu": f"__global__ void k() {{}}\n{DEFINES_SEVEN}"})
    assert tiny.attempt().fix.endswith('Add "a_g.cu" to sources. Set cuda.enabled.')


def test_where_no_file_defines_it_none_is_named(tiny):
    tiny.write_all({"a.cc": CALLS_SEVEN, "b.cc": "static int Seven() { return 7; }"})
    assert "b.cc" not in tiny.attempt().fix


def test_openmps_functions_need_its_flag(tiny):
    tiny.write("a.cc", "#include <omp.h>\nint a = omp_get_max_threads();")
    assert "-fopenmp" in tiny.attempt().fix
    tiny.build('ops.Lib.copts=["-fopenmp"]')


def test_a_header_of_the_projects_names_its_folder(tiny):
    tiny.write_all({"a.cc": "#include <my/api.h>", "old/my/api.h": "?", "lib/include/my/api.h": ""})
    assert tiny.attempt().fix.endswith('Add "lib/include" to include_dirs.')
    tiny.build('ops.Lib.include_dirs=["lib/include"]')


@pytest.mark.parametrize(
    ("header", "advice"),
    [("cuda_runtime.h", "Set cuda.enabled."), ("fftw9.h", "Neither the project nor TensorFlow")],
)
def test_a_header_from_elsewhere(tiny, header, advice):
    tiny.write("a.cc", f"#include <{header}>")
    assert advice in tiny.attempt().fix


def test_a_final_base_is_no_matter_of_protoc(tiny):
    tiny.write("a.cc", "struct Message final {};\nstruct Mine : Message {};")
    assert "Store an object of that class in a member variable" in tiny.attempt().fix
    tiny.write("a.cc", "struct Message final {};\nstruct Mine { Message message; };")
    tiny.build()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("advice"))
    prebuilt.declare(project)
    project.edit("opbuild.toml", '["val.c"]', '["*.c", "*.cc", "*.cu"]')
    project.opbuild("all")
    with Checkpoint(project) as checkpoint:
        yield checkpoint


@pytest.fixture
def real(built):
    return built.restore()


@pytest.mark.tensorflow
@pytest.mark.xdist_group("advice")
class TestWithTensorFlow:
    @pytest.mark.parametrize(
        ("missing", "nearest"),
        [
            ("core/util/cuda_kernel_helper.h", "core/util/gpu_kernel_helper.h"),
            ("core/lib/core/macros.h", "core/platform/macros.h"),
        ],
    )
    def test_a_missing_header_names_the_nearest(self, real, missing, nearest):
        real.write("a.cc", f'#include "tensorflow/{missing}"')
        advice = real.opbuild("all", status=1).finding("build-failed")
        assert advice.endswith(f"The closest match is tensorflow/{nearest}.")
        real.write("a.cc", f'#include "tensorflow/{nearest}"')
        real.opbuild("all")

    def test_an_op_under_google_cuda(self, real):
        real.write("a.cc", '#if GOOGLE_CUDA\nREGISTER_OP("OnGpu");\n#endif')
        result = real.opbuild("all", "--set", 'ops.Scale.provides=["OnGpu", "Typo"]', status=3)
        assert "Set cuda.enabled" in result.finding("op-missing", about="register OnGpu")
        assert "cuda" not in result.finding("op-missing", about="register Typo")

    @pytest.mark.download
    def test_code_from_another_protoc(self, real):
        real.write("x.proto", 'syntax = "proto3";\nmessage X {}')
        protoc = toolbox.conda("protoc-6.31.1", "libprotobuf=6.31.1") / "bin/protoc"
        call(protoc, "--cpp_out=.", "x.proto", cwd=real.root)
        advice = real.opbuild("all", status=1).finding("build-failed")
        assert "x.pb.h is from the wrong protoc version. Generate it with protoc 3.9.2," in advice

    @pytest.mark.full
    @pytest.mark.download
    def test_a_proto_that_tensorflow_has(self, real):
        name = "tensorflow/core/framework/versions"
        real.write(f"../{name}.proto", 'syntax = "proto3";\nmessage Copy {}')
        protoc = toolbox.conda("protoc-3.9.2", "libprotobuf=3.9.2") / "bin/protoc"
        call(protoc, f"--cpp_out={real.root}", f"{name}.proto", cwd=real.root.parent)
        sources = f'ops.Scale.sources=["val.c", "{name}.pb.cc"]'
        keys = ("--set", sources, "--set", 'ops.Scale.include_dirs=["."]')
        hidden = ("--set", 'ops.Scale.copts=["-fvisibility=hidden", "-O0"]')
        advice = real.opbuild("all", *keys, *hidden, status=3).finding("load-crash")
        assert "Leave versions.pb.cc out of the library" in advice
        real.opbuild("all")

    def test_a_file_system_plugin_is_called_one(self, real):
        real.write("plugin.txt", "void TF_InitPlugin(void* info) {}")
        call("gcc", "-shared", "-fPIC", "-xc", "plugin.txt", "-o", "plugin.so", cwd=real.root)
        advice = real.opbuild("doctor", "plugin.so", status=3).finding("no-ops")
        assert "a file-system plug-in" in advice
        assert "REGISTER_OP" not in advice


@pytest.mark.full
@pytest.mark.tensorflow
def test_another_tensorflows_abseil_names_its_releases(project):
    link = [f"-L{OLD.folder}", "-l:libtensorflow_framework.so.2"]
    call("g++", "-shared", prebuilt.scale_object(), *link, "-o", "old.so", cwd=project.root)
    result = project.opbuild("doctor", "old.so", "--python", NEW.python, status=3)
    full_text = result.finding("tensorflow-mismatch")
    assert "(used by TensorFlow 2.5)" in full_text
    shown = re.findall("^undefined: .*", full_text, re.MULTILINE)
    assert shown
    assert all("lts_" in line for line in shown)
