"""examples/leaky_relu, from the first build to an installed wheel."""

import shutil

import pytest

from support import corpus, gpu, two_tensorflows
from support.live_python import LivePython
from support.toolbox import CUDA, REPOSITORY

pytestmark = [pytest.mark.tensorflow, pytest.mark.cuda]

ON_THE_GPU = "with tf.device('GPU'): y = leaky.leaky(tf.constant([-4.0]), slope=0.25)"


@pytest.fixture
def project(tmp_path):
    project = gpu.gpu_project(tmp_path)
    shutil.copytree(REPOSITORY / "examples/leaky_relu", project.root, dirs_exist_ok=True)
    project.edit("opbuild.toml", f'package = "{CUDA.requirement}"', f'python = "{CUDA.python}"')
    project.edit("opbuild.toml", '"8.0"', f'"{gpu.capability()}"')
    return project


def test_it_passes_its_test_and_the_checks_and_is_shipped(project):
    assert "test:Leaky" in project.opbuild("all").ran
    assert "devices" in corpus.checked_by_op(project.opbuild("check"))["Leaky"]
    assert two_tensorflows.wheel_of(project.opbuild("dist")).is_file()


def test_a_running_python_gets_an_edited_gpu_kernel(project):
    project.opbuild("op", "Leaky")
    with LivePython(project, CUDA) as python:
        python.run(f"import importlib, leaky, tensorflow as tf\n{ON_THE_GPU}")
        assert python.number("y[0]") == -1
        project.edit("ops/leaky_gpu.cu.cc", "slope * x[i]", "3 * slope * x[i]")
        project.opbuild("op", "Leaky")
        python.run(f"importlib.reload(leaky)\n{ON_THE_GPU}")
        assert python.number("y[0]") == -3


def test_code_for_another_gpu_is_named_and_the_fix_works(project):
    other = ["--set", 'cuda.compute_capabilities=["sm_60"]']
    result = project.opbuild("check", *other, status=4)
    assert gpu.capability() in result.finding("cuda-mismatch")
    assert "cuda.compute_capabilities" in result.finding("device-unavailable")
    assert project.opbuild("check").codes() == []


def test_the_gpu_is_checked_under_the_address_sanitizer(project):
    assert "devices" in corpus.checked_by_op(project.opbuild("check", "--profile", "asan"))["Leaky"]
