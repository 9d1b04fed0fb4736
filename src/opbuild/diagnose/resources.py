"""Findings for low memory, low disk space, and a cache or remote executor that does not work."""

from collections.abc import Iterator
from pathlib import Path

from opbuild.config.memory import GIB
from opbuild.model import Code, Finding
from opbuild.model.formatting import gib
from opbuild.tools.machine import Budget, Machine

# What is needed to build TensorFlow with Bazel, to install its wheel, and to build only ops.
_RAM_FOR_TREE = 5 * GIB
_DISK_FOR_TREE = 16 * GIB
DISK_FOR_WHEEL = 3 * GIB
_DISK_FOR_OPS = 1 * GIB


def resources(
    machine: Machine, budget: Budget, free_disk: int | None, *, from_tree: bool
) -> Iterator[Finding]:
    """Yield warnings if the machine has too little memory or disk space for the build."""
    if budget.ram > machine.memory:
        message = f"build.ram is {gib(budget.ram)}, but the machine has only {gib(machine.memory)}."
        yield _low(message, 'Lower build.ram, or set it to a percentage such as "75%".')
    if from_tree and machine.memory < _RAM_FOR_TREE:
        message = (
            f"The machine has {gib(machine.memory)} of memory. Building TensorFlow needs more."
        )
        yield _low(message, f"Give the machine or container {gib(_RAM_FOR_TREE)} of RAM or more.")
    if free_disk is not None and free_disk < DISK_FOR_WHEEL:
        yield _low(
            f"Only {gib(free_disk)} of disk is free.", f"Free about {gib(DISK_FOR_WHEEL)} of disk."
        )


def disk_for_bazel(*, for_wheel: bool) -> int:
    return _DISK_FOR_TREE if for_wheel else _DISK_FOR_OPS


def output_base_low(folder: Path, free: int, wanted: int) -> Iterator[Finding]:
    """Yield a warning if the disk that holds Bazel's output base has too little free space."""
    if free < wanted:
        yield _low(
            f"Only {gib(free)} of disk is free at {folder}, where Bazel builds.",
            f"Free about {gib(wanted)} on that disk, or choose a folder on a larger disk with "
            "--output_base=FOLDER in bazel.startup_flags.",
        )


def _low(message: str, fix: str) -> Finding:
    return Finding(Code.RESOURCES_LOW, message, fix).as_warning()


def cache_unusable(folder: Path, problem: str) -> Finding:
    return Finding(
        Code.CACHE_UNUSABLE,
        f"Build results could not be saved to the cache in {folder}: {problem}.",
        "Building works without the cache. Set OPBUILD_CACHE_DIR to a writable folder with space.",
    ).as_warning()


def remote_cache_unusable(bazel_error: str) -> Finding:
    message = "The remote cache could not be used, so Bazel built locally."
    fix = "Check bazel.remote_cache and its credentials."
    return Finding(Code.CACHE_UNUSABLE, message, fix, bazel_error).as_warning()


def executor_unusable(address: str, bazel_error: str | None) -> Finding:
    message = f"The remote executor at {address}, or its cache, could not be used."
    fix = "Check bazel.remote_executor and its credentials, or remove the setting to build locally."
    return Finding(Code.BUILD_FAILED, message, fix, bazel_error or "")
