"""The run-time libraries of a compiler's sanitizers."""

import re
from collections.abc import Iterable
from pathlib import Path

from opbuild.engine.api import Run, World
from opbuild.tools.cxx import linker
from opbuild.tools.cxx.compiler import Compiler, Toolchain

_ASKS_FOR_ADDRESS = re.compile(r"-fsanitize=(\S*,)?address\b")


def asks_for_address(flags: Iterable[str]) -> bool:
    return any(map(_ASKS_FOR_ADDRESS.search, flags))


def link_flags(toolchain: Toolchain, world: World) -> list[str]:
    """Return the link flags that clang needs besides -fsanitize. gcc adds the runtime itself."""
    if not toolchain.is_clang:
        return []
    words = ["-shared-libsan"]
    for include_dir in toolchain.include_dirs:  # One of these is in clang's resource folder.
        for runtime in world.glob("lib/*/libclang_rt.ubsan_standalone*.so", include_dir.parent):
            if toolchain.target.partition("-")[0] in str(runtime):
                return words + linker.run_path(runtime.parent)
    return words


def address_runtime(compiler: Compiler, toolchain: Toolchain, run: Run) -> Path | None:
    """Return AddressSanitizer's shared library, if it is installed."""
    names = ["libasan.so"]
    if toolchain.is_clang:
        processor = toolchain.target.partition("-")[0]
        names = [f"libclang_rt.asan-{processor}.so", "libclang_rt.asan.so"]
    for name in names:
        found = Path(run(compiler.command([f"-print-file-name={name}"])).output.strip())
        if found.is_absolute() and found.is_file():
            return found.resolve()
    return None
