"""The packaging tools that are installed with opbuild: wheel, auditwheel and patchelf."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata, util
from pathlib import Path

from opbuild.engine.api import Command, Completed, Run, World
from opbuild.model import Code, Failure, tail
from opbuild.tools.places import path_with

_EARLIEST_ZIP_TIME = "315532800"  # 1980
_ERROR_LINES = 6


@dataclass(frozen=True)
class PackagingTools:
    """Each method that makes a file or a folder puts it in an empty folder, and returns it."""

    python: Path
    """opbuild's own."""
    world: World
    run: Run

    def unpack(self, wheel: Path, folder: Path) -> Path:
        self._module("wheel", ["unpack", "--dest", folder, wheel])
        return next(folder.iterdir())

    def pack(self, contents: Path, folder: Path) -> Path:
        """Make a wheel whose bytes depend neither on the time nor on the umask."""
        for path in filter(Path.is_file, contents.rglob("*")):
            is_executable = path.stat().st_mode & 0o100
            path.chmod(0o755 if is_executable else 0o644)
        self._module("wheel", ["pack", "--dest-dir", folder, contents])
        return next(folder.iterdir())

    def repair(self, wheel: Path, folder: Path, libraries: Path, excluded: Iterable[str]) -> Path:
        """Copy into a wheel the shared libraries that it needs, and give it its true tag.

        They are looked for in `libraries` first. Those that are `excluded` stay outside.
        """
        arguments: list[str | Path] = ["repair", "--plat=auto", "-z0", "--wheel-dir", folder]
        arguments += [f"--exclude={name}" for name in excluded]
        variables = {
            "AUDITWHEEL_LD_LIBRARY_PATH": str(libraries),
            "PATH": path_with(self._patchelf.parent, self.world),
        }
        self._module("auditwheel", [*arguments, wheel], variables)
        return next(folder.iterdir())

    def run_path(self, library: Path) -> str:
        return self._patch(["--print-rpath"], library).output.strip()

    def blank_run_path(self, library: Path) -> None:
        """Set a library's run path to its own folder. Removing it would leave the old text."""
        self._patch(["--set-rpath", "$ORIGIN"], library)

    def replace_needed(self, library: Path, old: str, new: str) -> None:
        self._patch(["--replace-needed", old, new], library)

    @cached_property
    def _patchelf(self) -> Path:
        for distribution in metadata.distributions(name="patchelf"):
            for file in distribution.files or ():
                if file.name == "patchelf":
                    return Path(os.path.normpath(str(file.locate())))
        if found := self.world.which("patchelf"):
            return found
        raise _not_installed("patchelf")

    def _patch(self, options: Sequence[str], library: Path) -> Completed:
        return self._call("patchelf", Command([self._patchelf, *options, library]))

    def _module(
        self, name: str, arguments: Sequence[str | Path], variables: Mapping[str, str] | None = None
    ) -> None:
        spec = util.find_spec(name)
        if not (spec and spec.origin):
            raise _not_installed(name)
        # In pip's isolated build, opbuild's packages are not among those of its Python.
        site = Path(spec.origin).parents[1]
        env = {"PYTHONPATH": str(site), "SOURCE_DATE_EPOCH": build_time(self.world)}
        argv = [self.python, "-m", name, *arguments]
        self._call(name, Command(argv, site, env | dict(variables or {})))

    def _call(self, name: str, command: Command) -> Completed:
        done = self.run(command)
        if not done.ok:
            detail = tail(done.output, _ERROR_LINES)
            raise Failure.of(Code.BUILD_FAILED, f"{name} failed.", detail=detail)
        return done


def build_time(world: World) -> str:
    """Return the time, in seconds, that the files in a wheel are given."""
    seconds = world.variable("SOURCE_DATE_EPOCH") or _EARLIEST_ZIP_TIME
    if not re.fullmatch(r"[0-9]{1,10}", seconds):
        message = f"SOURCE_DATE_EPOCH cannot be {seconds!r}: write the seconds since 1970."
        raise Failure.of(Code.CONFIG_INVALID, message)
    return seconds


def _not_installed(name: str) -> Failure:
    message = f"{name} is not installed beside opbuild."
    return Failure.of(Code.TOOL_MISSING, message, "Install opbuild with its dependencies.")
