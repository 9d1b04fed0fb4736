import pytest

from opbuild.tools.python import manylinux


@pytest.mark.parametrize(
    ("tags", "floor"),
    [
        (["cp39-cp39-manylinux2010_x86_64"], (2, 12)),
        (["manylinux_2_28_x86_64.manylinux_2_5_x86_64"], (2, 5)),
        (["manylinux_2_27_aarch64", "manylinux2014_aarch64"], (2, 17)),
        (["linux_x86_64", "manylinux2077_x86_64"], None),
    ],
)
def test_the_floor_is_the_oldest_glibc_of_any_tag(tags, floor):
    assert manylinux.glibc_floor(tags) == floor


@pytest.mark.parametrize(
    ("version", "glibc"),
    [("GLIBC_2.32", (2, 34)), ("GLIBCXX_3.4.30", (2, 35)), ("GLIBC_2.99", None)],
)
def test_a_version_needs_the_oldest_tag_that_allows_it(version, glibc):
    assert manylinux.first_glibc_with(version) == glibc


def test_the_versions_of_other_libraries_raise_no_floor():
    assert manylinux.first_glibc_with("GOMP_4.0") == manylinux.policies()[0].glibc


def test_zlib_is_on_every_system_and_openmp_is_not():
    assert "libz.so.1" in manylinux.system_libraries()
    assert "libgomp.so.1" not in manylinux.system_libraries()
