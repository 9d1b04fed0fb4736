"""Running pkg-config to get the compiler and linker flags of installed libraries."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine.api import Command, Run, World
from opbuild.model import Code, Failure
from opbuild.tools.places import find_program

VARIABLES = r"PKG_CONFIG(_\w+)?|CPATH|(C|CPLUS)_INCLUDE_PATH|LIBRARY_PATH"
"""A regular expression for the environment variables that affect pkg-config's output."""


@dataclass(frozen=True)
class PackageFlags:
    compile_flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class PkgConfig:
    program: Path
    world: World

    @classmethod
    def find(cls, world: World) -> "PkgConfig":
        name = world.variable("PKG_CONFIG") or "pkg-config"
        program = find_program(name, world)
        if not program:
            fix = "Install pkg-config (Debian and Ubuntu: `apt install pkg-config`)."
            message = f"The `pkg_config` setting needs the program {name}, which was not found."
            raise Failure.of(Code.TOOL_MISSING, message, fix)
        return cls(program, world)

    def flags(self, package: str, run: Run) -> PackageFlags:
        """Return a package's flags. `package` may ask for a version: "fftw3 >= 3.3"."""
        arguments = ["--print-errors", "--short-errors", "--exists", package]
        exists = run(Command([self.program, *arguments], self.world.root))
        if not exists.ok:
            raise Failure.of(
                Code.TOOL_MISSING,
                f"pkg-config cannot find {package}.",
                "Install the development package, or add its .pc file's folder to PKG_CONFIG_PATH.",
                exists.output,
            )
        return PackageFlags(
            _words(self._ask(run, "--cflags", package)),
            _words(self._ask(run, "--libs", package)),
        )

    def search_path(self, run: Run) -> list[Path]:
        """Return the folders that pkg-config searches for .pc files."""
        lists = [self.world.variable(name) for name in ("PKG_CONFIG_PATH", "PKG_CONFIG_LIBDIR")]
        lists.append(self._ask(run, "--variable=pc_path", "pkg-config"))
        names = ":".join(filter(None, lists)).split(":")
        return [self.world.path(name) for name in dict.fromkeys(names) if name]

    def _ask(self, run: Run, *arguments: str) -> str:
        command = Command([self.program, *arguments], self.world.root, with_stderr=False)
        return run(command).output.strip()


def _words(answer: str) -> tuple[str, ...]:
    """Split pkg-config's output, which escapes each byte of a non-ASCII character separately."""
    return tuple(os.fsdecode(os.fsencode(word)) for word in shlex.split(answer))
