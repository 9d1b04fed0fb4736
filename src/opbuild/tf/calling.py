"""The process in which a library's ops are called."""

import os
from dataclasses import replace
from pathlib import Path

from opbuild.engine.process import Command
from opbuild.engine.world import World
from opbuild.tools.python.interpreter import probe

_HEAP_CHECKER = "libc_malloc_debug.so.0"
_SETTINGS = {
    # Its allocator keeps memory for itself, where neither glibc nor a sanitizer can watch it.
    "TF_ENABLE_ONEDNN_OPTS": "0",
    # Each session then gets the number of threads that it asks for.
    "TF_OVERRIDE_GLOBAL_THREADPOOL": "1",
    # Several workers share a GPU.
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    # glibc checks the byte after each block that is freed, and keeps no cache that it cannot fill.
    "GLIBC_TUNABLES": "glibc.malloc.check=3:glibc.malloc.tcache_count=0",
    "PYTHONHASHSEED": "0",
}


def command(
    python: Path, result: Path, world: World, *, checks_heap: bool, **request: object
) -> Command:
    """Return the command that checks some ops in the folder of `result`. Each call times itself."""
    asked = probe(python, result, "check.library", **request)
    variables = {**asked.env, **_SETTINGS}
    if checks_heap and _has_separate_heap_checker():
        variables["LD_PRELOAD"] = " ".join(
            filter(None, [world.variable("LD_PRELOAD"), _HEAP_CHECKER])
        )
    return replace(asked, cwd=result.parent, env=variables, timeout=None)


def _has_separate_heap_checker() -> bool:
    """Return whether glibc is 2.34 or later. Before that, the checker was part of it."""
    _, version = (os.confstr("CS_GNU_LIBC_VERSION") or "glibc 0.0").split()
    major, minor, *_ = map(int, version.split("."))
    return (major, minor) >= (2, 34)
