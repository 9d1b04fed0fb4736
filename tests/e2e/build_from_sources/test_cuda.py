"""CUDA ops with a real nvcc and the CUDA wheel. Without a GPU, kernels are only registered."""

import shutil

import pytest

from support import ops, toolbox
from support.checkpoint import Checkpoint
from support.project import Project
from support.toolbox import CUDA, NEW, REPOSITORY, call
from support.two_tensorflows import ship

pytestmark = [
    pytest.mark.full,
    pytest.mark.tensorflow,
    pytest.mark.cuda,
    pytest.mark.xdist_group("cuda"),
]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The CUDA example, built."""
    project = Project(tmp_path_factory.mktemp("cuda"))
    ignore = shutil.ignore_patterns(".opbuild", "build")
    shutil.copytree(
        REPOSITORY / "examples/leaky_relu", project.root, ignore=ignore, dirs_exist_ok=True
    )
    project.edit("opbuild.toml", f'package = "{CUDA.requirement}"', f'python = "{CUDA.python}"')
    project.edit("opbuild.toml", "[cuda]", f'[cuda]\npath = "{toolbox.cuda_toolkit("12.6")}"')
    result = project.opbuild("all")
    with Checkpoint(project, result) as checkpoint:
        yield checkpoint


@pytest.fixture
def project(built):
    return built.restore()


def devices(result):
    return result.document["libraries"][0]["ops"][0]["devices"]


def test_the_example_compiles_links_and_registers(built, project):
    assert devices(built.result) == ["CPU", "GPU"]
    assert "GPU (registered, not run)" in built.result.stderr
    assert built.result.states["test:Leaky"] == "ran"
    assert built.result.document["findings"] == []
    assert "code=sm_80" in (project.root / ".opbuild/logs/op-Leaky.log").read_text()


def test_the_library_has_the_toolkits_runtime_and_not_the_wheels(project):
    assert "cudaLaunchKernel" not in call(
        "nm", "-D", "--undefined-only", project.root / "build/Leaky.so"
    )


def test_the_example_is_shipped_without_any_library_of_cuda(project, tmp_path):
    env = ship(project, tmp_path / "site")
    assert [path.name for path in tmp_path.glob("site/**/*.so*")] == ["Leaky.so"]
    test = shutil.move(project.root / "test_leaky.py", tmp_path)
    shutil.rmtree(project.root)
    call(CUDA.python, test, env=env)


def test_another_folder_gives_the_same_bytes(project, tmp_path):
    other = Project(tmp_path, "elsewhere")
    made = shutil.ignore_patterns(".opbuild", "build")
    shutil.copytree(project.root, other.root, ignore=made, dirs_exist_ok=True)
    other.opbuild("op", "Leaky")
    assert other.record("build/Leaky.so")["digest"] == project.record("build/Leaky.so")["digest"]


def test_headers_are_tracked_and_flags_stay_text(project):
    flags = '["-DTEXT=\\"a, b; $(touch x) `y`\\""]'
    project.write(
        "small/k.cu",
        '#include "k.h"\nstatic_assert(sizeof(TEXT) == 21);\n__global__ void k(int* p) { *p = N; }',
    )
    project.write("small/k.h", "#define N 1")
    table = ["--set", 'ops.Small.sources=["small/k.cu"]', "--set", f"ops.Small.copts={flags}"]

    def build(value):
        project.write("small/k.h", f"#define N {value}")
        result = project.opbuild("op", "Small", *table, status=3)
        assert result.codes() == ["no-ops"]
        return result.states["op:Small"]

    assert [build(1), build(1), build(2), build(1)] == ["ran", "fresh", "ran", "restored"]
    assert not (project.root / "x").exists()


def test_with_cuda_off_the_same_config_builds_for_the_cpu(project):
    assert devices(project.opbuild("op", "Leaky", "--set", "cuda.enabled=false")) == ["CPU"]
    assert project.opbuild("op", "Leaky").states["op:Leaky"] == "restored"


def test_a_wheel_without_cudas_headers_gets_a_shim(project):
    project.write("shim.cu", '#include "third_party/gpus/cuda/include/cuda_fp16.h"\n__half h;')
    table = ("--set", 'ops.Shim.sources=["shim.cu"]', "--python", NEW.python)
    assert project.opbuild("op", "Shim", *table, status=3).states["op:Shim"] == "ran"
    assert not (NEW.folder / "include/third_party/gpus/cuda/include").exists()


def test_a_toolkit_of_another_major_version_is_refused(project, tmp_path):
    toolbox.script(tmp_path / "bin/nvcc", "echo release 13.0")  # Only its version is asked.
    other = ("--set", f"cuda.path={tmp_path}")
    result = project.opbuild("all", *other, status=3)
    assert "CUDA 13.0" in result.finding("cuda-mismatch")
    assert result.compiles == []
    project.opbuild("status", *other, "--set", "cuda.allow_mismatch=true")


DEVICE_CODE = {
    "device.cu": "__device__ int twice(int x) { return 2 * x; }",
    "launch.cu": "__device__ int twice(int);\n__global__ void k(int* p) { *p = twice(N); }\n"
    "void launch(int* p) { k<<<1, 1>>>(p); }",
}


@pytest.mark.parametrize("in_a_helper", [False, True])
def test_device_code_is_linked_across_files(project, in_a_helper):
    project.write_all(DEVICE_CODE)
    table = '[ops.Small]\nsources = ["launch.cu", "device.cu"]\nnvcc_flags = ["-DN=1"]\n'
    if in_a_helper:
        table = table.replace(', "device.cu"]', ']\nuses = ["device"]')
        table += '[helpers.device]\nsources = ["device.cu"]\nnvcc_flags = ["-DN=1"]\n'
    project.edit("opbuild.toml", "[ops.Leaky]", f"{table}[ops.Leaky]")
    assert '"-rdc=true"' in project.opbuild("op", "Small", status=1).finding("build-failed")
    project.edit("opbuild.toml", '"-DN=1"', '"-DN=1", "-rdc=true"')
    assert project.opbuild("op", "Small", status=3).codes() == ["no-ops"]  # So it has loaded.


def test_a_compiler_that_nvcc_refuses(project):
    project.write("k.cu", "")
    newer = toolbox.script(project.bin / "newer-g++", 'exec g++ -U__GNUC__ -D__GNUC__=99 "$@"')
    table = ("--set", 'ops.Small.sources=["k.cu"]')
    refused = project.opbuild("op", "Small", *table, "--set", f"build.compiler={newer}", status=1)
    assert "older compiler with build.compiler" in refused.finding("build-failed")
    assert project.opbuild("op", "Small", *table, status=3).codes() == ["no-ops"]


def test_init_turns_cuda_on_for_a_launcher_and_keeps_the_very_objects(tmp_path):
    project = Project(tmp_path)
    calls = "void launch(float*);\nvoid (*launcher)(float*) = launch;\n"
    gpu_only = ops.PRELUDE + calls + ops.definition("Paint") + ops.kernel_class()
    project.write("paint.cc", gpu_only + ops.kernel("Paint", ".Device(DEVICE_GPU)"))
    launcher = "void launch(float* p) { k<<<1, 1>>>(p); }"
    project.write("a_g.cu", f"__global__ void k(float*) {{}}\n{launcher}")
    project.env["CUDA_HOME"] = str(toolbox.cuda_toolkit("12.6"))
    project.opbuild("init", "--python", CUDA.python)
    result = project.opbuild("all")
    assert (devices(result), result.compiles) == (["GPU"], [])
    kept = (project.root / "build/Paint.so").read_bytes()
    project.opbuild("all", "--clean")
    assert (project.root / "build/Paint.so").read_bytes() == kept


def test_host_code_finds_thrust_where_cuda_13_keeps_it(project):
    project.write("host.cc", "#include <thrust/version.h>\nint version = THRUST_VERSION;")
    table = ("--set", 'ops.Host.sources=["host.cc"]', "--set", "cuda.allow_mismatch=true")
    toolkit = ("--set", f"cuda.path={toolbox.cuda_toolkit('13.0')}")
    assert project.opbuild("op", "Host", *table, *toolkit, status=3).codes() == ["no-ops"]
