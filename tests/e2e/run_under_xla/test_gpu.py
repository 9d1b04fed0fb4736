"""The GPU half of the bridge. No test has a GPU: corpus/fake_gpu.cc imitates one."""

import pytest

from opbuild.tf.xla import SOURCE_DIR
from support import corpus
from support.bridge import bridged_project
from support.toolbox import CUDA, NEW, call, cuda_toolkit

pytestmark = [pytest.mark.tensorflow, pytest.mark.full]

RUN = """
import ctypes, tensorflow as tf
tf.load_op_library("./harness.so")
run = ctypes.CDLL("./harness.so").RunOnFakeGpu
run.restype = ctypes.c_char_p
for op in (b"OnGpu", b"Mixed", b"OnlyCpu"):
    for offset in (0, 16):
        print(op.decode(), run(op, offset).decode())
"""


def test_each_tensor_is_in_the_memory_that_its_kernel_expects(tmp_path):
    source = corpus.FOLDER / "fake_gpu.cc"
    shared = ["g++", "-shared", "-fPIC", "-w", "-std=c++17", "-DNDEBUG", source]
    call(*shared, "-DDRIVER", "-Wl,-soname,libcuda.so.1", "-o", "libcuda.so.1", cwd=tmp_path)
    flags = [f"-I{NEW.folder}/include", f"-I{SOURCE_DIR}", "-DEIGEN_MAX_ALIGN_BYTES=64"]
    flags += ["libcuda.so.1", f"-L{NEW.folder}", "-l:libtensorflow_framework.so.2"]
    call(*shared, *flags, "-Wl,-rpath,$ORIGIN", "-o", "harness.so", cwd=tmp_path)
    printed = call(NEW.python, "-c", RUN, cwd=tmp_path)
    # A kernel that uses only the GPU's memory never makes the host wait.
    waits = {"OnGpu": 0, "Mixed": 2, "OnlyCpu": 2}
    expected = [f"{op} OK y=10,20,30 n=3 waits={count}" for op, count in waits.items()]
    assert printed.splitlines() == [line for line in expected for _ in range(2)]


def test_the_bridge_links_with_the_cuda_wheel_and_serves_both_devices(tmp_path):
    project = bridged_project(tmp_path)
    corpus.declare(project, CUDA, "bridged", "xla = true\n")
    project.opbuild("all")
    kernels = "get_registered_kernels_for_op('Times').kernel"
    code = "import bridged; from tensorflow.python.framework.kernels import *"
    devices = project.evaluate(f"{code}; print(*sorted({{k.device_type for k in {kernels}}}))")
    assert devices == "CPU XLA_CPU_JIT XLA_GPU_JIT"
    done = project.plain("run", "python", "bridged_cases.py")
    assert (done.returncode, "Traceback" in done.stdout) == (0, False), done.stdout


@pytest.mark.cuda
def test_gpu_kernels_draw_one_warning_and_each_cure_removes_it(tmp_path):
    project = bridged_project(tmp_path)
    corpus.declare(project, NEW, "gpu_only", "[cuda]\nenabled = true\n")
    project.env["CUDA_HOME"] = str(cuda_toolkit("12.6"))
    advice = project.opbuild("all").finding("xla-unsupported")
    assert "Set `xla = true` in [ops.GpuOnly]" in advice
    assert "`self.supports_jit = False`" in advice
    for choice in ("true", "false"):
        result = project.opbuild("all", "--set", f"ops.GpuOnly.xla={choice}")
        assert result.codes("warning") == []
