"""The warning for a GPU that cannot run a library. nvcc is real, and the GPU's driver is fake."""

import json
import os
from unittest import mock

import pytest

from opbuild.config.load import Options
from opbuild.model.report import Report, State
from opbuild.workflows.build import build_ops
from opbuild.workflows.request import Request
from support import fake_gpu, prebuilt, toolbox

pytestmark = [pytest.mark.full, pytest.mark.tensorflow, pytest.mark.cuda]


def test_the_warning_names_the_capability_that_cures_it(project, tmp_path, monkeypatch):
    prebuilt.declare(project)
    project.edit("opbuild.toml", '"val.c"', '"val.c", "k.cu"')
    toolkit = f'path = "{toolbox.cuda_toolkit("12.6")}"\nallow_mismatch = true'
    project.edit("opbuild.toml", "[ops", f"[cuda]\nenabled = true\n{toolkit}\n[ops")
    project.write("k.cu", "__global__ void k(int* p) { *p = 1; }")
    project.env.pop("CUDA_VISIBLE_DEVICES", None)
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
