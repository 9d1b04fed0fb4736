"""The memory and CPUs that a machine offers, and the number of jobs that follows."""

import os

import pytest

from opbuild.config.memory import GIB, Ram
from opbuild.tools.machine import Budget, Machine


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        (
            "0::/pod/box",
            {
                "pod/memory.max": 6 * GIB,
                "pod/box/memory.max": "max",
                "pod/box/cpu.max": "50000 100000",
            },
        ),
        ("0::/outside/the/container", {"memory.max": 6 * GIB, "cpu.max": "100000 100000"}),
        (
            "4:memory:/box\n3:cpu,cpuacct:/box\n1:name=systemd:/",
            {
                "memory/box/memory.limit_in_bytes": 6 * GIB,
                "cpu,cpuacct/box/cpu.cfs_quota_us": 100000,
                "cpu,cpuacct/box/cpu.cfs_period_us": 100000,
                "cpu,cpuacct/cpu.cfs_quota_us": -1,
                "cpu,cpuacct/cpu.cfs_period_us": 100000,
            },
        ),
    ],
    ids=["v2", "v2-host-path", "v1"],
)
def test_container_limits(project, membership, limits):
    """Tests cannot make cgroups, so these are files in the kernel's format."""
    project.write("proc/self/cgroup", membership)
    for name, value in limits.items():
        project.write(f"sys/fs/cgroup/{name}", f"{value}\n")
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert Machine.detect(project.root) == Machine(min(physical, 6 * GIB), cpus=1)


@pytest.mark.parametrize(
    ("ram", "jobs", "expected"),
    [
        (None, None, 8),
        ("6GB", None, 3),
        ("25%", None, 2),
        ("1GB", None, 1),
        ("99GB", None, 8),
        ("1GB", 5, 5),
    ],
)
def test_jobs_follow_from_ram(ram, jobs, expected):
    assert Budget.of(Machine(16 * GIB, cpus=32), ram and Ram.parse(ram), jobs).jobs == expected
