"""Which GPUs a library is compiled for. nvcc is real, and the GPU's driver is fake."""

import json
import os
from unittest import mock

import pytest

from opbuild.config.load import Options
from opbuild.model.report import Report, State
from opbuild.tools.cxx import fatbin
from opbuild.workflows.build import build_ops
from opbuild.workflows.request import Request
from support import fake_gpu, prebuilt, toolbox

pytestmark = [pytest.mark.full, pytest.mark.tensorflow, pytest.mark.cuda]


KERNEL = "__global__ void k(int* p) { *p = 1; }"
EVERY = ["sm_70", "sm_80", "sm_90", "compute_90"]


@pytest.fixture
def project(project):
    prebuilt.declare(project)
    project.edit("opbuild.toml", '"val.c"', '"val.c", "k.cu"')
    toolkit = f'path = "{toolbox.cuda_toolkit("12.6")}"\nallow_mismatch = true'
    project.edit("opbuild.toml", "[ops", f"[cuda]\nenabled = true\n{toolkit}\n[ops")
    project.write("k.cu", KERNEL)
    project.env.pop("CUDA_VISIBLE_DEVICES", None)
    return project


def with_three_capabilities(project):
    setting = 'compute_capabilities = ["sm_80", "sm_70", "9.0"]'
    project.edit("opbuild.toml", "enabled = true", f"enabled = true\n{setting}")


def reported(result):
    return result.document["libraries"][0]["gpu_code"]


def in_the_library(project):
    return list(map(str, sorted(fatbin.gpu_code(project.root / "build/Scale.so"))))


@pytest.mark.parametrize("flags", ["[]", '["-rdc=true"]'])
def test_the_edit_loop_compiles_one_architecture_and_all_the_rest(project, flags):
    with_three_capabilities(project)
    project.edit("opbuild.toml", '"k.cu"]', f'"k.cu"]\nnvcc_flags = {flags}')
    edited = project.opbuild("op")
    assert reported(edited) == in_the_library(project) == ["sm_70", "compute_70"]
    assert "sm_70, compute_70. `opbuild all` compiles the rest" in edited.stderr
    assert "code=sm_80" not in str(project.record("build/Scale.so"))
    assert project.opbuild("op").states["op:Scale"] == "fresh"
    assert "its GPU code is only for compute_70" in project.opbuild("status").stderr

    assert reported(project.opbuild("all", "--set=build.jobs=2")) == EVERY
    assert "--threads=2" in (project.root / ".opbuild/logs/op-Scale.log").read_text()
    full = (project.root / "build/Scale.so").read_bytes()
    assert project.opbuild("op").states["op:Scale"] == "fresh"
    project.opbuild("all", "--clean", "--set=build.jobs=1")
    assert (project.root / "build/Scale.so").read_bytes() == full

    project.write("k.cu", KERNEL.replace("1", "2"))
    project.opbuild("lock")
    assert reported(project.opbuild("op")) == ["sm_70", "compute_70"]
    assert reported(project.opbuild("op", "--locked")) == in_the_library(project) == EVERY


def test_a_narrowed_file_links_with_a_full_one_through_thrusts_types(project):
    with_three_capabilities(project)
    declaration = "#include <thrust/complex.h>\nfloat real(thrust::complex<float> x)"
    project.write("k.cu", f"{KERNEL}\n{declaration} {{ return x.real(); }}")
    project.write("user.cu", f"{declaration};\nfloat one() {{ return real(1); }}")
    project.edit("opbuild.toml", '"k.cu"', '"k.cu", "user.cu"')
    project.opbuild("all")
    project.edit("k.cu", "x.real()", "x.imag()")
    assert reported(project.opbuild("op")) == ["sm_70", "compute_70"]


def test_a_narrowed_helper_makes_its_library_narrowed(project):
    with_three_capabilities(project)
    project.opbuild("all")
    project.write("shared.cu", "__global__ void h(int* p) {}\nvoid launch() { h<<<1, 1>>>(0); }")
    project.edit("opbuild.toml", '"k.cu"]', '"k.cu"]\nuses = ["shared"]')
    project.edit("opbuild.toml", "[ops", '[helpers.shared]\nsources = ["shared.cu"]\n[ops')
    assert "`opbuild all` compiles the rest" in project.opbuild("op").stderr
    result = project.opbuild("all")
    assert (result.states["helper:shared"], reported(result)) == ("ran", EVERY)


def test_the_edit_loop_follows_the_machines_gpu(project, tmp_path, monkeypatch):
    with_three_capabilities(project)
    fake_gpu.install(tmp_path / "system", monkeypatch, ["Big"])
    for capability, code in (("8.6", ["sm_80"]), ("12.0", ["sm_90", "compute_90"])):
        fake_gpu.nvidia_smi(project.bin, f"Big, {capability}")
        with mock.patch.dict(os.environ, project.env, clear=True):
            build_ops(Request(Options(project.root, None, []), lambda _: None, Report()), [])
        assert in_the_library(project) == code


def test_the_warning_names_the_capability_that_cures_it(project, tmp_path, monkeypatch):
    fake_gpu.install(tmp_path / "system", monkeypatch, ["Big"])

    def build(*capabilities, **variables):
        """Return the state of the step, and the fixes of the warnings."""
        report, setting = Report(), f"cuda.compute_capabilities={json.dumps(capabilities)}"
        with mock.patch.dict(os.environ, project.env | variables, clear=True):
            build_ops(Request(Options(project.root, None, [setting]), lambda _: None, report), [])
        assert report.exit_code == 0, report.findings
        states = {step.name: step.state for step in report.steps}
        return states.get("gpu-code:Scale"), [finding.fix for finding in report.findings]

    add = ['Add "9.0" to cuda.compute_capabilities.']
    fake_gpu.nvidia_smi(project.bin, "Big, 12.0")  # This nvcc stops at 9.0.
    assert build("sm_80", "compute_90a") == (State.RAN, add)
    assert build("sm_80", "compute_90a") == (State.FRESH, add)
    assert build("sm_80", "compute_90a", "9.0") == (State.RAN, [])

    fake_gpu.nvidia_smi(project.bin, "Big, 9.0", "Small, 8.6")
    assert build("sm_80") == (State.RAN, add)
    assert build("sm_80", CUDA_VISIBLE_DEVICES="1") == (State.RAN, [])
    fake_gpu.nvidia_smi(project.bin, "Big, 9.0")
    assert build("sm_80", CUDA_VISIBLE_DEVICES="0") == (State.RAN, add)
    assert build("sm_80", CUDA_VISIBLE_DEVICES="-1") == (State.RAN, [])
    (tmp_path / "system/dev/nvidiactl").unlink()
    assert build("sm_80") == (None, [])
