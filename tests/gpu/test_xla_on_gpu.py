"""Ops in functions that XLA compiles for the GPU."""

import json
import re

import pytest

from support import corpus, gpu
from support.bridge import copy_example
from support.toolbox import CUDA

pytestmark = [pytest.mark.tensorflow, pytest.mark.cuda]

FIT = """
import keras, numpy as np, gpu_healthy

def loss(double):
    keras.utils.set_random_seed(0)
    layers = [keras.Input([4]), keras.layers.Dense(8), keras.layers.Lambda(double)]
    model = keras.Sequential([*layers, keras.layers.Dense(1)])
    model.compile("adam", "mse")
    assert model.jit_compile
    x = np.random.default_rng(0).normal(size=(500, 4))
    return model.fit(x, x.sum(axis=1), epochs=5, verbose=0).history["loss"][-1]

print(loss(gpu_healthy.only_on_gpu), loss(lambda x: 2 * x))
"""


def test_a_gpu_kernel_trains_like_the_builtin_op_with_keras_defaults(tmp_path):
    project = gpu.gpu_project(tmp_path)
    gpu.declare(project, "gpu_healthy", "xla = true\n")
    project.opbuild("all")
    custom, builtin = map(float, project.evaluate(FIT).split())
    assert custom == pytest.approx(builtin, rel=1e-3)


def test_the_cases_of_the_bridge(tmp_path):
    project = gpu.gpu_project(tmp_path)
    corpus.declare(project, CUDA, "bridged", "xla = true\n")
    project.opbuild("all")
    done = project.plain("run", "python", "bridged_cases.py")
    assert done.returncode == 0, done.stderr
    assert {name: error for name, error in json.loads(done.stdout).items() if error} == {}


def test_the_keras_example_trains_to_the_same_loss_with_and_without_xla(tmp_path):
    project = gpu.gpu_project(tmp_path)
    copy_example(project, CUDA)
    project.opbuild("check", "--strict")

    def loss(*options):
        done = project.plain("run", "python", "train.py", *options)
        assert done.returncode == 0, done.stderr
        assert "/device:GPU:0" in done.stderr
        return float(re.search(r"loss: (\S+)", done.stdout)[1])

    assert loss("--xla") == pytest.approx(loss(), rel=0.05)
    assert loss("--xla", "--policy", "mixed_float16") < 1  # The data's variance is 4.
