"""The memory and processors that this process may really use, container limits included."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from opbuild.config.memory import GIB, Ram

# Bazel assumes 250 MB for a C++ compile. A small op takes three times that, and TensorFlow's
# larger kernels far more.
RAM_PER_JOB = 2 * GIB


@dataclass(frozen=True)
class Machine:
    memory: int
    cpus: int

    @classmethod
    def detect(cls, system_root: Path = Path("/")) -> "Machine":
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        cpus = len(os.sched_getaffinity(0))
        for group in _control_groups(system_root):
            for limit in _numbers(group / "memory.max", group / "memory.limit_in_bytes"):
                memory = min(memory, limit)
            quota = _numbers(
                group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"
            )
            if len(quota) == 2:  # An unlimited quota reads "max" or -1.
                cpus = min(cpus, math.ceil(quota[0] / quota[1]))
        return cls(memory, cpus)


@dataclass(frozen=True)
class Budget:
    """One allowance for the wheel and every op."""

    ram: int
    jobs: int

    @classmethod
    def of(cls, machine: Machine, ram: Ram | None, jobs: int | None) -> "Budget":
        size = ram.bytes_of(machine.memory) if ram else machine.memory
        affordable = min(size, machine.memory) // RAM_PER_JOB
        return cls(size, jobs or max(1, min(machine.cpus, affordable)))


@cache
def cpu_features() -> str:
    """The instructions that this processor has, which -march=native and a load depend on."""
    with Path("/proc/cpuinfo").open() as lines:
        return next((line for line in lines if line.startswith(("flags", "Features"))), "")


def _control_groups(system_root: Path) -> Iterator[Path]:
    """This process's cgroups, v1 or v2, and their ancestors, whose limits also bind."""
    for line in _read(system_root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and not {"memory", "cpu"} & set(controllers.split(",")):
            continue
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            yield system_root / "sys/fs/cgroup" / controllers / level


def _numbers(*paths: Path) -> list[int]:
    return [int(word) for path in paths for word in _read(path).split() if word.isdigit()]


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
