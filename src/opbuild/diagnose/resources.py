"""Too little memory or disk, and caches and executors that cannot be used."""

from collections.abc import Iterator
from pathlib import Path

from opbuild.config.memory import GIB
from opbuild.model import Code, Finding
from opbuild.model.formatting import gib
from opbuild.tools.machine import Budget, Machine

# What a full build of TensorFlow with Bazel needs, what an install of a wheel does, and ops alone.
_RAM_FOR_TREE = 5 * GIB
_DISK_FOR_TREE = 16 * GIB
DISK_FOR_WHEEL = 3 * GIB
_DISK_FOR_OPS = 1 * GIB


def resources(
    machine: Machine, budget: Budget, free_disk: int | None, *, from_tree: bool
) -> Iterator[Finding]:
    """Yield a warning for each way in which memory or disk space is too little for the build."""
    if budget.ram > machine.memory:
        message = f"build.ram is {gib(budget.ram)}, but there is only {gib(machine.memory)}."
        yield _low(message, 'Lower it, or write a share such as "75%".')
    if from_tree and machine.memory < _RAM_FOR_TREE:
        message = f"There is {gib(machine.memory)} of memory, and TensorFlow's build wants more."
        yield _low(message, f"Give the machine or container {gib(_RAM_FOR_TREE)} or more.")
    if free_disk is not None and free_disk < DISK_FOR_WHEEL:
        yield _low(f"Only {gib(free_disk)} of disk is free.", f"Free about {gib(DISK_FOR_WHEEL)}.")


def disk_for_bazel(*, for_wheel: bool) -> int:
    return _DISK_FOR_TREE if for_wheel else _DISK_FOR_OPS


def output_base_low(folder: Path, free: int, wanted: int) -> Iterator[Finding]:
    """Yield a warning if the disk that Bazel builds on is too small for the build."""
    if free < wanted:
        yield _low(
            f"Only {gib(free)} of disk is free at {folder}, where Bazel builds.",
            f"Free about {gib(wanted)} there, or name a folder on a larger disk with "
            "--output_base=FOLDER in bazel.startup_flags.",
        )


def _low(message: str, fix: str) -> Finding:
    return Finding(Code.RESOURCES_LOW, message, fix).as_warning()


def cache_unusable(folder: Path, problem: str) -> Finding:
    """Return the warning for a store that results could not be written to."""
    return Finding(
        Code.CACHE_UNUSABLE,
        f"Results could not be stored in {folder}: {problem}.",
        "The build does not depend on it. Set OPBUILD_CACHE_DIR to a writable folder with room.",
    ).as_warning()


def remote_cache_unusable(trouble: str) -> Finding:
    """Return the warning for a remote cache that failed. `trouble` is what Bazel said."""
    message = "The remote cache could not be used, so Bazel built locally."
    fix = "Check bazel.remote_cache, and its credentials."
    return Finding(Code.CACHE_UNUSABLE, message, fix, trouble).as_warning()


def executor_unusable(address: str, trouble: str | None) -> Finding:
    """Return the finding for a remote executor that failed. `trouble` is what Bazel said."""
    message = f"The remote executor at {address}, or its cache, could not be used."
    fix = "Check bazel.remote_executor and its credentials, or leave it out to build locally."
    return Finding(Code.BUILD_FAILED, message, fix, trouble or "")
