"""`doctor` on .keras and .tflite files, and on files that are damaged, huge or misnamed."""

import os
import shutil
import sys
import zipfile

import pytest

from support import model_files, prebuilt, small_wheels
from support.checkpoint import Checkpoint
from support.project import Project
from support.toolbox import NEW, OLD
from support.two_tensorflows import install, wheel_of

LAYERS = """
import keras
from layers import ops

@keras.saving.register_keras_serializable(package="layers")
class Scaled(keras.layers.Layer):
    def call(self, x):
        return ops.scale(x)
"""
SAVE_KERAS = """
import keras, layers
keras.Sequential([keras.Input([2]), layers.Scaled()]).save("custom.keras")
keras.Sequential([keras.Input([2]), keras.layers.Dense(1, "relu")]).save("plain.keras")
"""
CONVERT = """
import tensorflow as tf, scale

def convert(path, op, flex=False):
    function = tf.function(op).get_concrete_function(tf.TensorSpec([2]))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
    if flex:
        converter.target_spec.supported_ops = [tf.lite.OpsSet.SELECT_TF_OPS]
        converter.target_spec.experimental_select_user_tf_ops = ["Scale"]
    converter.allow_custom_ops = not flex
    open(path, "wb").write(converter.convert())

convert("plain.tflite", tf.square)
convert("custom.tflite", scale.scale)
convert("flex.tflite", scale.scale, flex=True)
convert("builtin_flex.tflite", tf.math.erf, flex=True)
"""


@pytest.fixture(scope="module")
def keras_project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("keras"))
    prebuilt.declare(project, keys='module = "layers.ops"\n', release=NEW)
    project.write("layers/__init__.py", LAYERS)
    project.opbuild("all")
    project.evaluate(SAVE_KERAS)
    with Checkpoint(project) as checkpoint:
        yield checkpoint


@pytest.mark.full
@pytest.mark.tensorflow
@pytest.mark.xdist_group("doctor-keras")
def test_a_keras_model_is_traced_through_its_layer_to_the_op(keras_project, tmp_path):
    author, user = keras_project.restore(), Project(tmp_path, "user")
    assert "needs no custom op" in author.opbuild("doctor", "plain.keras").stderr
    found = {"name": "Scale", "path": str(author.root / "build/Scale.so"), "module": "layers.ops"}
    result = author.opbuild("doctor", "custom.keras")
    assert (result.document["model_ops"], result.document["findings"]) == ([found], [])

    model = shutil.copy(author.root / "custom.keras", user.root / "model.zip")
    result = user.opbuild("doctor", model, "--python", NEW.python, status=3)
    assert "Scaled from the module layers" in result.finding("dependency-missing")
    env = {"PYTHONPATH": str(install(wheel_of(author.opbuild("dist")), NEW, tmp_path / "site"))}
    result = user.opbuild("doctor", model, "--python", NEW.python, env=env)
    assert result.document["model_ops"][0]["path"].startswith(env["PYTHONPATH"])
    result = user.opbuild("doctor", model, "--python", OLD.python, env=env, status=3)
    assert "TensorFlow 2.16 or later" in result.finding("tensorflow-mismatch", "Keras 3")


@pytest.mark.tensorflow
def test_a_module_that_a_keras_model_names_is_not_imported(project):
    project.write("named.py", "open('imported', 'w')")
    layers = [
        {"module": "named", "class_name": "Mine"},
        {"module": "__main__", "class_name": "Own"},
    ]
    model = model_files.write_keras(project.root / "m.keras", *layers)
    env = {"PYTHONPATH": str(project.root)}
    result = project.opbuild("doctor", model, "--python", NEW.python, env=env)
    assert f"Mine: {project.root}/named.py (import named)" in result.stderr
    assert "needs Own" in result.finding("dependency-missing")
    assert not (project.root / "imported").exists()


@pytest.mark.full
@pytest.mark.tensorflow
def test_lite_models_get_the_interpreters_verdict(project):
    prebuilt.declare(project)
    project.opbuild("all")
    project.evaluate(CONVERT)
    assert "needs no custom op" in project.opbuild("doctor", "plain.tflite").stderr
    result = project.opbuild("doctor", "custom.tflite", status=3)
    assert result.codes() == ["op-missing"]
    assert "experimental_select_user_tf_ops" in result.finding("op-missing", "Scale")
    # flex.tflite follows that advice.
    assert project.opbuild("doctor", "flex.tflite").document["model_ops"][0]["module"] == "scale"
    result = project.opbuild("doctor", "builtin_flex.tflite", "--python", NEW.python, status=3)
    assert "no Flex delegate" in result.finding("op-missing", "FlexErf")


def test_files_that_cannot_be_examined_get_an_answer_without_tensorflow(project):
    def answer(name, code, status):
        result = project.opbuild("doctor", name, "--python", sys.executable, status=status)
        return result.finding(code)

    wheel = small_wheels.write_wheel(project.root, "ops", "1")
    assert "has no op" in answer(wheel, "no-ops", 3)
    renamed = shutil.copy(wheel, project.root / "ops-1-py3-none-manylinux_2_99_x86_64.whl")
    assert "needs glibc 2.99" in answer(renamed, "wheel-mismatch", 3)
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("ops.so", "")
        archive.getinfo("ops.so").file_size = 1 << 40
    assert "too large" in answer(wheel, "config-invalid", 2)
    os.truncate(wheel, 100)
    assert "is not a wheel" in answer(wheel, "config-invalid", 2)

    os.truncate(project.write("huge/saved_model.pb", ""), 3 << 30)
    assert "2 GiB or more" in answer("huge", "config-invalid", 2)
    project.write("m.keras", "version https://git-lfs.example/spec/v1\n")
    assert "git lfs pull" in answer("m.keras", "config-invalid", 2)
    (project.root / "model.so").write_bytes(model_files.lite_model("Scale"))
    assert "Lite kernel for Scale" in answer("model.so", "op-missing", 3)
    os.mkfifo(project.root / "pipe.whl")
    assert "not a regular file" in answer("pipe.whl", "not-a-library", 3)
