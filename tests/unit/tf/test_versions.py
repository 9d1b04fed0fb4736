"""What each TensorFlow release requires of an op's build."""

from pathlib import Path

import pytest

from opbuild.model import TensorFlow
from opbuild.tf import versions


def tensorflow(version, *compile_flags, include=Path("/tf/include"), link_flags=()):
    return TensorFlow(version, Path("/tf"), include, compile_flags, link_flags, 1, False)


@pytest.mark.parametrize(
    ("version", "release"),
    [("2.15.1", (2, 15, 1)), ("2.22.0-rc1", (2, 22, 0)), ("2.5", (2, 5, 0)), ("", (0, 0, 0))],
)
def test_a_release_is_three_numbers(version, release):
    assert versions.release(version) == release


@pytest.mark.parametrize(
    ("version", "flags", "standard"),
    [("2.9.3", [], "c++14"), ("2.10.0", [], "c++17"), ("2.9.3", ["--std=c++20", "-Ia"], "c++20")],
)
def test_the_standard_is_the_stated_one_or_else_that_of_the_release(version, flags, standard):
    assert versions.cxx_standard(tensorflow(version, *flags)) == standard


def test_compile_flags_gain_what_sysconfig_omits_and_lose_the_standard(tmp_path):
    found = tensorflow("2.22.1-rc0", "-DNDEBUG", "--std=c++17", "-Ia", include=tmp_path)
    always = ["-DNDEBUG", "-Ia", "-DEIGEN_MAX_ALIGN_BYTES=64"]
    assert versions.compile_flags(found) == always

    (tmp_path / "tensorflow/core/public").mkdir(parents=True)
    (tmp_path / "tensorflow/core/public/release_version.h").touch()
    numbers = ["-DTF_MAJOR_VERSION=2", "-DTF_MINOR_VERSION=22", "-DTF_PATCH_VERSION=1"]
    assert versions.compile_flags(found) == [*always, *numbers, '-DTF_VERSION_SUFFIX="-rc0"']


def test_only_include_folders_that_the_wheel_lacks_get_a_shim(tmp_path):
    found, cuda = tensorflow("2.15.0", include=tmp_path), Path("/cuda/include")
    assert versions.include_shims(found, None) == {}
    (tmp_path / "unsupported/Eigen").mkdir(parents=True)
    assert versions.include_shims(found, None) == {"third_party/eigen3": tmp_path}
    (tmp_path / "third_party/eigen3").mkdir(parents=True)
    assert versions.include_shims(found, cuda) == {"third_party/gpus/cuda/include": cuda}


def test_a_workspace_is_told_where_tensorflow_is():
    found = tensorflow("2.15.0", link_flags=("-L/tf", "-l:libother.so"))
    assert versions.workspace_variables(found) == {
        "TF_HEADER_DIR": "/tf/include",
        "TF_SHARED_LIBRARY_DIR": "/tf",
        "TF_SHARED_LIBRARY_NAME": "libother.so",
        "TF_CXX11_ABI_FLAG": "1",
        "TF_CPLUSPLUS_VER": "c++17",
    }
    assert versions.framework_name(tensorflow("2.15.0")) == "libtensorflow_framework.so.2"


def test_only_builds_of_tensorflow_itself_are_its_distributions():
    builds = ["tensorflow", "tensorflow-cpu-aws", "tf-nightly-gpu", "intel-tensorflow-avx512"]
    others = ["tensorflow-addons", "tensorflow-estimator", "tf-keras"]
    assert list(filter(versions.is_distribution, builds + others)) == builds
