"""Which compilers are known to fail on a tree."""

from types import SimpleNamespace

import pytest

from opbuild.tf.compilers import recommended_instead


@pytest.mark.parametrize(
    ("release", "compiler", "is_conflict"),
    [
        ("2.14.1", "gcc 13", True),
        ("2.14.1", "clang 17", True),
        ("2.18.0", "clang 15", True),
        ("2.15.0", "gcc 13", False),
        ("2.14.1", "clang 16", False),
        ("2.17.0", "clang 15", False),
    ],
)
def test_only_a_known_conflict_has_a_recommendation(release, compiler, is_conflict):
    name, major = compiler.split()
    toolchain = SimpleNamespace(is_clang=name == "clang", major=int(major))
    assert bool(recommended_instead(toolchain, SimpleNamespace(version=release))) == is_conflict
