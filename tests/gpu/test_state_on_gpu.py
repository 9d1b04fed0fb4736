"""`check` on GPU kernels that have state, or that take a resource or a variant."""

import pytest

from support import corpus, gpu

pytestmark = [pytest.mark.tensorflow, pytest.mark.cuda]

EXAMPLES = """\
import gpu_state_only as ops


def examples():
    handle = ops.totals_open([1.0, 2.0])
    ops.totals_add(handle, [3.0, 4.0])
    return {"TotalsRead": [{"handle": handle}]}
"""


def project_of(folder, name, keys=""):
    project = gpu.gpu_project(folder)
    gpu.declare(project, name, f"xla = false\n{keys}")
    return project


def codes_by_op(result):
    found = corpus.findings_by_op(result)
    return {op: " ".join(each["code"] for each in findings) for op, findings in found.items()}


def test_healthy_kernels_pass_and_are_compared_with_the_cpu(tmp_path):
    project = project_of(tmp_path, "gpu_state_healthy")
    result = project.opbuild("check", "--strict")
    checked = corpus.checked_by_op(result)
    assert {"devices", "outputs", "handles"} <= set(checked["TotalsRead"])
    assert {"devices", "outputs"} <= set(checked["Unwrapped"])
    assert "devices" not in checked["Noisy"]
    assert all("GPU" in op["ran_on"] for op in result.document["libraries"][0]["ops"])
    rows = project.opbuild("bench", "TotalsRead").document["benchmarks"]
    assert {row["device"] for row in rows} == {"CPU", "GPU"}


def test_a_fault_that_only_the_gpu_kernel_has_is_found(tmp_path):
    project = project_of(tmp_path, "gpu_state_faulty")
    result = project.opbuild("check", status=3)
    assert codes_by_op(result) == corpus.planted("gpu_state_faulty")
    for (finding,) in corpus.findings_by_op(result).values():
        assert "GPU" in finding["message"]
        corpus.run_script(project, finding)


@pytest.mark.parametrize("keys", ["", 'examples = "cases.py"\n'], ids=["search", "examples"])
def test_a_resource_with_no_cpu_kernels_is_checked(tmp_path, keys):
    project = project_of(tmp_path, "gpu_state_only", keys)
    project.write("cases.py", EXAMPLES)
    result = project.opbuild("check", status=3)
    assert codes_by_op(result) == corpus.planted("gpu_state_only")
    assert "outputs" in corpus.checked_by_op(result)["TotalsRead"]
    corpus.run_script(project, corpus.errors_by_op(result)["ReadsTooFew"][0])
