from pathlib import Path

import pytest

from opbuild.diagnose import model_files, saved_model
from support.facts import error, tensorflow


def op_missing(unloadable=None, promised_by=(), unbuilt=(), saved_by="2.20.0"):
    return saved_model.op_missing("Scale", saved_by, tensorflow(), unloadable, promised_by, unbuilt)


def test_a_folder_without_a_model_suggests_the_last_model_inside():
    folder = Path("my model")
    assert saved_model.not_a_model(folder, []) == error("not-a-library", "my model", "save")
    expected = error("not-a-library", "my model", "`opbuild doctor 'my model/2'`")
    assert saved_model.not_a_model(folder, [folder / "1", folder / "2"]) == expected


def test_a_damaged_model_shows_the_end_of_the_error():
    finding = model_files.damaged(Path("m.pb"), "a SavedModel", "1\n2\n3\n4")
    assert (finding, finding.detail) == (error("config-invalid", "m.pb"), "2\n3\n4")


@pytest.mark.parametrize(
    ("leads", "message", "fix"),
    [
        ((Path("a b.so"), ["One"], ["Two"]), "a b.so", "`opbuild doctor 'a b.so'`"),
        ((None, ["One", "Two"], ["Two"]), "no library", "`opbuild op One`"),
        ((None, [], ["One", "Two"]), "built so far", "One and Two ... `opbuild all`"),
        ((), "2.20.0", ""),
    ],
)
def test_a_missing_op_follows_the_best_lead(leads, message, fix):
    assert op_missing(*leads) == error("op-missing", f"Scale ... {message}", fix, op="Scale")


def test_only_a_newer_tensorflow_may_have_the_op():
    for version in ("2.15.1", "2.9.0", "", "unknown-3"):
        assert "TensorFlow" not in op_missing(saved_by=version).message
