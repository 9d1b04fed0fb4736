"""Unpacking a wheel that anybody may have made."""

import zipfile

import pytest

from opbuild.tools.python import given_wheel


def test_unpacking_moves_platlib_as_pip_does_and_stays_in_its_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.whl", "w") as wheel:
        wheel.writestr("a-1.data/platlib/a/_ops.so", "ops")
        wheel.writestr("../outside", "")
    given_wheel.unpack(tmp_path / "a.whl", tmp_path / "site")
    assert (tmp_path / "site/a/_ops.so").read_text() == "ops"
    assert not (tmp_path / "outside").exists()


def test_a_member_that_is_both_a_file_and_a_folder_is_damage(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.whl", "w") as wheel:
        wheel.writestr("a.py", "")
        wheel.writestr("a.py/b", "")
    with pytest.raises(ValueError, match="as a file and a folder"):
        given_wheel.unpack(tmp_path / "a.whl", tmp_path / "site")
