"""`check` finds the usual faults of GPU kernels, and passes healthy kernels."""

import re

import pytest

from support import corpus, gpu

pytestmark = [pytest.mark.tensorflow, pytest.mark.cuda]

PLANTED = corpus.planted("gpu_faulty")


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    project = gpu.gpu_project(tmp_path_factory.mktemp("faulty"))
    gpu.declare(project, "gpu_faulty", 'xla = false\nnvcc_flags = ["-lineinfo"]\n')
    return project, corpus.errors_by_op(project.opbuild("check", status=3))


@pytest.mark.xdist_group("faulty")
@pytest.mark.parametrize("op", PLANTED)
def test_a_fault_draws_its_error_and_a_script_that_shows_it(faulty, op):
    project, errors = faulty
    assert op in errors
    assert errors[op][0]["code"] == PLANTED[op]
    assert len(errors[op]) == 1
    assert "GPU" in errors[op][0]["message"]
    corpus.run_script(project, errors[op][0])


@pytest.mark.xdist_group("faulty")
def test_the_advice_for_an_illegal_address_shows_the_source_line(faulty):
    project, errors = faulty
    (finding,) = errors["IllegalAddress"]
    assert "-lineinfo" in finding["fix"]
    assert "opbuild run compute-sanitizer python" in finding["fix"]
    done = project.plain("run", "compute-sanitizer", "python", finding["script"])
    assert re.search(r"Invalid __global__ read.*?in gpu\.h:\d+", done.stdout, re.DOTALL)


def test_healthy_kernels_pass_every_check(tmp_path):
    project = gpu.gpu_project(tmp_path)
    gpu.declare(project, "gpu_healthy", "xla = true\n")
    result = project.opbuild("check", "--strict")
    checked = corpus.checked_by_op(result)
    assert {"devices", "outputs", "inputs", "xla", "gradient", "values"} <= set(checked["Doubled"])
    assert {"types", "outputs", "xla", "gradient", "values"} <= set(checked["OnlyOnGpu"])
    assert {"outputs", "inputs", "concurrency"} <= set(checked["Masked"])
    assert "devices" not in checked["OnlyOnGpu"] + checked["OnlyOnCpu"]
    result = project.opbuild("bench", "Doubled")
    assert {row["device"] for row in result.document["benchmarks"]} == {"CPU", "GPU"}
    assert "Doubled on CPU, GPU\n" in result.stderr
