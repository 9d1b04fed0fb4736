"""Reading a wheel file."""

import zlib

import pytest
from wheel.wheelfile import WheelFile

from opbuild.tools.python import wheelfile

CODE = b"value = 'original'"
CENTRAL_DIRECTORY_ENTRY = b"PK\x01\x02"


@pytest.fixture
def make_wheel(tmp_path):
    def run(*requirements):
        path = tmp_path / "tensorflow-2.15.0-py3-none-any.whl"
        metadata = "".join(f"Requires-Dist: {each}\n" for each in requirements)
        with WheelFile(path, "w", compression=0) as archive:
            archive.writestr("pkg/a.py", CODE)
            archive.writestr("pkg/other-1.dist-info/METADATA", "Requires-Dist: vendored\n")
            archive.writestr("tensorflow-2.15.0.dist-info/METADATA", metadata)
        return path

    return run


def test_a_wheels_files_can_be_listed_read_and_extracted(make_wheel, tmp_path):
    wheel = make_wheel()
    assert wheelfile.version(wheel) == "2.15.0"
    assert wheelfile.contents(wheel)["pkg/a.py"] == (len(CODE), zlib.crc32(CODE))
    assert wheelfile.read(wheel, "pkg/a.py") == CODE
    assert wheelfile.extract(wheel, "pkg/a.py", tmp_path / "out").read_bytes() == CODE
    assert wheelfile.is_intact(wheel)


def test_a_damaged_file_in_a_wheel_is_noticed(make_wheel):
    wheel = make_wheel()
    wheel.write_bytes(wheel.read_bytes().replace(b"original", b"modified"))
    assert not wheelfile.is_intact(wheel)
    with pytest.raises(ValueError, match=r"pkg/a\.py in .* is damaged"):
        wheelfile.read(wheel, "pkg/a.py")


def test_a_file_without_a_wheels_name_or_format_has_no_contents(make_wheel, tmp_path):
    wheel = make_wheel()
    assert wheelfile.contents(wheel.rename(tmp_path / "a-1.whl")) == {}
    wheel.write_text("Not found")
    assert (wheelfile.contents(wheel), wheelfile.real_package(wheel)) == ({}, None)


def test_a_wheel_with_a_damaged_list_of_files_has_no_contents(make_wheel):
    wheel = make_wheel()
    wheel.write_bytes(b"LOST".join(wheel.read_bytes().rsplit(CENTRAL_DIRECTORY_ENTRY, 1)))
    assert wheelfile.contents(wheel) == {}


def test_requirements_keep_their_markers_and_leave_out_extras(make_wheel):
    wheel = make_wheel("a (>=1)", 'b; python_version < "3"', 'c; extra == "cuda"', "not valid")
    assert wheelfile.requirements(wheel) == ["a>=1", 'b; python_version < "3"']


def test_a_placeholders_real_package_is_the_applicable_dependency_of_the_same_version(make_wheel):
    others = ["a==2.15.1", "b>=2.15.0", 'c==2.15.0; python_version < "3"']
    assert wheelfile.real_package(make_wheel(*others)) is None
    assert wheelfile.real_package(make_wheel(*others, "real==2.15.0")) == "real==2.15.0"
