"""The address of a Bazel release."""

import platform

import pytest

from opbuild.tools.bazel import download

MACHINE = {"aarch64": "arm64"}.get(platform.machine(), platform.machine())


@pytest.mark.parametrize(
    ("version", "place"),
    [("7.7.0", "7.7.0/release/bazel-7.7.0"), ("7.7.0rc1", "7.7.0/rc1/bazel-7.7.0rc1")],
)
def test_bazel_comes_from_its_official_address_by_default(version, place):
    assert download.url(version, {}) == f"https://releases.bazel.build/{place}-linux-{MACHINE}"
