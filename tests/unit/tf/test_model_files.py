import gzip
import zipfile

import pytest

from opbuild.model.deployment import KerasObject
from opbuild.tf import file_kinds, keras_file, lite_file
from opbuild.tf.file_kinds import Kind
from support import model_files, small_wheels


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.whl", b"\x7fELF", Kind.LIBRARY),
        ("a.so", model_files.lite_model(), Kind.LITE),
        ("a.keras", b"\x89HDF\r\n\x1a\n", Kind.HDF5),
        ("saved_model.pb", model_files.chunked_model([((), b"a")]), Kind.CHUNKED_GRAPH),
        ("saved_model.pb", b"saved_model_schema_version: 1", Kind.TEXT_GRAPH),
        ("a", b"\x08\x01\x12\x00", Kind.GRAPH),
        ("a.whl", gzip.compress(b"a", mtime=0), Kind.ARCHIVE),
        ("a.WHL", b"PK\x03\x04", Kind.WHEEL),
        ("a.tflite", b"", Kind.LITE),
        ("a.so", b"text", None),
    ],
    ids=range(10),
)
def test_content_decides_and_a_name_only_where_the_content_is_unknown(
    tmp_path, name, content, kind
):
    (tmp_path / name).write_bytes(content)
    assert file_kinds.of_file(tmp_path / name) is kind


def test_a_zip_file_is_known_by_its_members(tmp_path):
    wheel = small_wheels.write_wheel(tmp_path, "a", "1").rename(tmp_path / "a.keras")
    assert file_kinds.of_file(wheel) is Kind.WHEEL
    assert file_kinds.of_file(model_files.write_keras(tmp_path / "a.whl")) is Kind.KERAS
    zipfile.ZipFile(wheel, "w").close()
    assert file_kinds.of_file(wheel) is Kind.ARCHIVE


def test_a_lite_models_custom_ops_are_listed_and_each_truncation_is_noticed(tmp_path):
    path, content = tmp_path / "a.tflite", model_files.lite_model("Scale", None, "FlexErf")
    path.write_bytes(content)
    assert lite_file.custom_ops(path) == ["FlexErf", "Scale"]
    for size in range(len(content) - 1):
        path.write_bytes(content[:size])
        with pytest.raises(ValueError, match=r"TFL3|beyond its end"):
            lite_file.custom_ops(path)


def test_a_keras_models_custom_objects_are_found_at_any_depth(tmp_path):
    function = {"module": "builtins", "class_name": "function", "config": "mine>swish"}
    inner = {"module": "mine.layers", "class_name": "Scaled", "config": {"activation": function}}
    wrapper = {
        "module": "keras.layers",
        "class_name": "TimeDistributed",
        "config": {"layer": inner},
    }
    path = model_files.write_keras(tmp_path / "a", wrapper, inner, {"class_name": "__lambda__"})
    model = keras_file.read(path)
    expected = (KerasObject("Scaled", "mine.layers"), KerasObject("mine>swish", ""))
    assert (model.custom_objects, model.has_lambda, model.saved_by) == (expected, True, "3.1.0")


@pytest.mark.parametrize("config", ["", "[]", '{"a": 1}', "[" * 100_000], ids=range(4))
def test_a_keras_config_that_is_no_model_is_rejected(tmp_path, config):
    (tmp_path / "config.json").write_text(config)
    (tmp_path / "metadata.json").write_text("{}")
    with pytest.raises(ValueError, match=r"Expecting|describe a model|too deeply"):
        keras_file.read(tmp_path)
