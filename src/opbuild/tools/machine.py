"""The memory and CPUs that this process can use, taking container limits into account."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from opbuild.config.memory import GIB, Ram
from opbuild.engine.digests import digest_of

# Bazel assumes 250 MB for a C++ compile. A small op needs three times that, and TensorFlow's larger
# kernels need far more.
RAM_PER_JOB = 2 * GIB


@dataclass(frozen=True)
class Machine:
    """The available memory, in bytes, and the number of available CPUs."""

    memory: int
    cpus: int

    @classmethod
    def detect(cls, system_root: Path = Path("/")) -> "Machine":
        """Return this machine's memory and CPUs, reduced to any cgroup limits."""
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        cpus = len(os.sched_getaffinity(0))
        for group in _control_groups(system_root):
            for limit in _numbers(group / "memory.max", group / "memory.limit_in_bytes"):
                memory = min(memory, limit)
            if cpu_limit := _cpu_limit(group):
                cpus = min(cpus, cpu_limit)
        return cls(memory, cpus)


@dataclass(frozen=True)
class Budget:
    """The memory, in bytes, and the parallel jobs shared by the TensorFlow build and op builds."""

    ram: int
    jobs: int

    @classmethod
    def of(cls, machine: Machine, ram: Ram | None, jobs: int | None) -> "Budget":
        """Return the budget from build.ram and build.jobs. Unset values depend on the machine."""
        size = ram.bytes_of(machine.memory) if ram else machine.memory
        if not jobs:
            jobs_that_fit = min(size, machine.memory) // RAM_PER_JOB
            jobs = max(1, min(machine.cpus, jobs_that_fit))
        return cls(size, jobs)


def cpu_digest() -> str:
    return digest_of(cpu_features())


@cache
def cpu_features() -> str:
    """Return this CPU's feature list. It affects -march=native, and whether a library loads."""
    return _cpu_info("flags", "Features")


def cpu_model() -> str:
    return _cpu_info("model name", "CPU part").partition(":")[2].strip()


def _cpu_info(*labels: str) -> str:
    """Return the first line of /proc/cpuinfo that has one of these labels."""
    with Path("/proc/cpuinfo").open() as lines:
        return next((line for line in lines if line.startswith(labels)), "")


def _control_groups(system_root: Path) -> Iterator[Path]:
    """Yield this process's cgroup folders (v1 or v2) and their parents, whose limits apply too."""
    for line in _read(system_root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and not {"memory", "cpu"} & set(controllers.split(",")):
            continue
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            yield system_root / "sys/fs/cgroup" / controllers / level


def _cpu_limit(group: Path) -> int | None:
    """Return a cgroup's CPU quota as a number of CPUs, or None if there is no quota."""
    numbers = _numbers(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
    if len(numbers) != 2:  # An unlimited quota reads "max" or -1.
        return None
    quota, period = numbers
    return math.ceil(quota / period)


def _numbers(*paths: Path) -> list[int]:
    """Return the non-negative integers in these files. Missing files are skipped."""
    numbers = []
    for path in paths:
        numbers += [int(word) for word in _read(path).split() if word.isdigit()]
    return numbers


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
