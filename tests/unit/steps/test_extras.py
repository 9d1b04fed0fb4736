"""The extras that name the TensorFlows of a wheel of ops."""

import pytest

from opbuild.steps.dist.extras import extras_of


@pytest.mark.parametrize(
    ("package", "version", "accepts_patches", "expected"),
    [
        ("tensorflow-cpu", "2.22.0", True, ["tensorflow-cpu==2.22.*", "tensorflow==2.22.*"]),
        ("tensorflow-cpu", "2.22.0", False, ["tensorflow-cpu==2.22.0", "tensorflow==2.22.0"]),
        ("tensorflow", "2.19.1", True, ["tensorflow==2.19.*"]),
        (
            "tensorflow-cpu",
            "2.23.0rc1",
            True,
            ["tensorflow-cpu==2.23.0rc1", "tensorflow==2.23.0rc1"],
        ),
        ("tensorflow-rocm", "2.19.1", True, ["tensorflow-rocm==2.19.*"]),
        ("tf-nightly", "2.23.0.dev20270101", True, ["tf-nightly==2.23.0.dev20270101"]),
    ],
)
def test_an_extra_is_named_for_what_it_installs(package, version, accepts_patches, expected):
    extras = extras_of(None, package, version, accepts_patches=accepts_patches)
    assert extras == {requirement.partition("==")[0]: requirement for requirement in expected}


def test_a_variants_extra_has_the_variants_name():
    extras = extras_of("tf215", "tensorflow-cpu", "2.15.1", accepts_patches=True)
    assert extras == {"tf215": "tensorflow-cpu==2.15.*"}
