from pathlib import Path

import pytest

from opbuild.diagnose import resources
from opbuild.tools.machine import Budget, Machine
from support.facts import error, warning

GIB = 1 << 30


@pytest.mark.parametrize(
    ("memory", "ram", "disk", "from_tree", "expected"),
    [
        (5, 5, 3 * GIB, True, []),
        (1, 1, None, False, []),
        (6, 8, None, True, [("8.0 GiB ... 6.0 GiB", "build.ram")]),
        (4.9, 1, None, True, [("4.9 GiB", "5.0 GiB")]),
        (5, 1, 0, False, [("0.0 GiB", "3.0 GiB")]),
    ],
)
def test_too_little_memory_or_disk_is_a_warning(memory, ram, disk, from_tree, expected):
    machine, budget = Machine(int(memory * GIB), 2), Budget(ram * GIB, 2)
    findings = resources.resources(machine, budget, disk, from_tree=from_tree)
    assert list(findings) == [warning("resources-low", *texts) for texts in expected]


@pytest.mark.parametrize(("for_wheel", "size"), [(True, 16), (False, 1)])
def test_bazel_needs_more_disk_for_a_wheel_than_for_ops(for_wheel, size):
    wanted = resources.disk_for_bazel(for_wheel=for_wheel)
    assert list(resources.output_base_low(Path("/out"), size * GIB, wanted)) == []
    expected = warning("resources-low", "0.5 GiB ... /out", f"{size}.0 GiB ... --output_base")
    assert list(resources.output_base_low(Path("/out"), GIB // 2, wanted)) == [expected]


def test_a_build_can_do_without_a_cache_but_not_without_its_executor():
    expected = warning("cache-unusable", "/cache ... it is full", "OPBUILD_CACHE_DIR")
    assert resources.cache_unusable(Path("/cache"), "it is full") == expected
    expected = warning("cache-unusable", "remote cache", "bazel.remote_cache", "refused")
    assert resources.remote_cache_unusable("refused") == expected
    for said, detail in [("refused", "refused"), (None, "")]:
        expected = error("build-failed", "grpc://a", "bazel.remote_executor", detail)
        assert resources.executor_unusable("grpc://a", said) == expected
