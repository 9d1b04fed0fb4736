"""Which GPUs run which code, and the advice when a GPU runs none."""

import pytest

from opbuild.diagnose.gpu_code import no_kernel_image, runs_on
from opbuild.model import Code
from opbuild.model.facts import GpuCode


@pytest.mark.parametrize(
    ("code", "gpus"),
    [
        (GpuCode(86, is_ptx=False), [86, 89]),
        (GpuCode(86, is_ptx=True), [86, 89, 90, 100, 103, 120]),
        (GpuCode(100, is_ptx=False, suffix="a"), [100]),
        (GpuCode(90, is_ptx=True, suffix="a"), [90]),
        (GpuCode(100, is_ptx=True, suffix="f"), [100, 103]),
    ],
    ids=str,
)
def test_the_gpus_that_run_a_kind_of_code(code, gpus):
    assert [gpu for gpu in (75, 80, 86, 89, 90, 100, 103, 120) if runs_on(code, gpu)] == gpus


@pytest.mark.parametrize(
    ("gpu", "nvcc", "is_own", "fix"),
    [
        (75, ["75", "80", "90"], False, 'Add "7.5" to cuda.compute_capabilities.'),
        (120, ["75", "80", "90"], False, 'Add "9.0" to cuda.compute_capabilities.'),
        (120, [], False, 'Add "12.0" to cuda.compute_capabilities.'),
        (61, ["75", "80"], False, "Set cuda.path to an older toolkit"),
        (75, [], True, "Add 7.5 to the GPU architectures in your workspace's"),
    ],
)
def test_the_fix_names_a_value_that_the_compiler_accepts(gpu, nvcc, is_own, fix):
    built = [GpuCode(80, is_ptx=False)]
    finding = no_kernel_image(built, "Tesla", gpu, nvcc, has_own_workspace=is_own)
    assert (finding.code, finding.is_error) == (Code.CUDA_MISMATCH, False)
    assert "only for sm_80." in finding.message
    assert finding.fix.startswith(fix)
