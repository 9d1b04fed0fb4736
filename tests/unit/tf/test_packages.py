import pytest

from opbuild.tf import packages

SHIM = "_ZN6tflite4shim5Shape7AddDimsEii"


@pytest.mark.parametrize(
    ("machine", "package"), [("x86_64", "tensorflow-cpu"), ("aarch64", "tensorflow")]
)
def test_the_smallest_package_has_wheels_for_the_machine(monkeypatch, machine, package):
    monkeypatch.setattr("platform.machine", lambda: machine)
    assert packages.smallest() == package


def test_only_in_2_19_does_the_cpu_package_alone_lack_the_shim():
    releases = ("2.18.1", "2.19.0", "2.19.1", "2.20.0")
    lacking = [each for each in releases if packages.is_left_out_of_cpu_package(SHIM, each)]
    assert lacking == ["2.19.0", "2.19.1"]
    assert not packages.is_left_out_of_cpu_package("_Z4mineRN6tflite4shim5ShapeE", "2.19.1")
