"""A tree that has never been built, with the op's source and rule straight in user_ops."""

import subprocess

import pytest

from support.source_tree import STYLES, tree_project
from support.standin import USER_OPS
from support.toolbox import call

pytestmark = [pytest.mark.bazel, pytest.mark.tensorflow]


@pytest.fixture(params=STYLES)
def style(request):
    return request.param


@pytest.fixture
def project(style, tmp_path_factory):
    with tree_project(style, USER_OPS, tmp_path_factory) as project:
        yield project


def test_all_refuses_an_op_that_the_wheel_would_link(project):
    result = project.opbuild("all", status=3)
    text = result.finding("op-shadowed")
    assert f"{USER_OPS}/Resampler.cc" in text
    assert f"//{USER_OPS}:user_ops_op_lib" in text
    assert "doctor --fix" in text
    assert result.calls == []


def test_op_never_builds_the_wheel(project):
    result = project.opbuild("op", "Resampler", status=3)
    assert (result.codes(), result.calls) == (["tensorflow-stale"], [])


@pytest.mark.full
def test_the_four_commands_by_hand_lose_the_op(project, style, tmp_path):
    release, tree = style.release, project.root / "tree"
    python = tmp_path / "venv/bin/python"
    env = project.env | {"PYTHON_BIN_PATH": str(python), "PYTHON_LIB_PATH": "lib"}
    env |= {"TF_NEED_ROCM": "0", "TF_NEED_CUDA": "0", "TF_SET_ANDROID_WORKSPACE": "0"}

    def sh(*argv):
        return call(*argv, cwd=tree, env=env | {"CC_OPT_FLAGS": "-Wno-sign-compare"})

    sh(release.base_python, "-m", "venv", python.parents[1])
    sh(python, "-m", "pip", "install", "numpy", "wheel", "setuptools", "requests", *release.caps)
    sh(python, "configure.py")
    build = ["bazel", "build", "--config=opt", f"--cxxopt=-D_GLIBCXX_USE_CXX11_ABI={release.abi}"]
    output = tree / "bazel-bin/tensorflow/tools/pip_package"

    sh(*build, f"//tensorflow/tools/pip_package:{style.target}")
    if style.name == "script":
        sh(output / "build_pip_package", tmp_path)
    sh(python, "-m", "pip", "install", *tmp_path.glob("*.whl"), *output.glob("wheel_house/*.whl"))
    sh(*build, f"//{USER_OPS}:Resampler.so")

    library = tree / f"bazel-bin/{USER_OPS}/Resampler.so"
    use = f"import tensorflow as tf; tf.load_op_library({str(library)!r}).Resample"
    done = subprocess.run([python, "-c", use], capture_output=True, text=True, env=env)
    assert "AttributeError: module '" in done.stderr
    assert "has no attribute 'Resample'" in done.stderr
    verdict = project.opbuild("doctor", library, "--python", python, status=3)
    assert "already has an op named Resample" in verdict.finding("op-shadowed")
