"""Which Bazel fits a .bazelversion."""

import pytest

from opbuild.tools.bazel import launcher


@pytest.mark.parametrize("label", ["7.x", "7.*", "latest", "fork/7.7.1", "7.7.1", None])
def test_a_label_accepts_any_version_that_matches_it(label):
    assert launcher.fits("7.7.1", label)


@pytest.mark.parametrize("label", ["6.x", "7.7.0", "fork/6.5.0"])
def test_a_label_of_another_version_does_not_fit(label):
    assert not launcher.fits("7.7.1", label)
