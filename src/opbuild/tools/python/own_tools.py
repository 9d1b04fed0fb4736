"""The packaging tools that are installed with opbuild: wheel, auditwheel and patchelf."""

import os
import re
import sys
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
    """Runs wheel, auditwheel and patchelf. Methods return what they create in an empty `folder`."""

    world: World
    run: Run

    def unpack(self, wheel: Path, folder: Path) -> Path:
        self._module("wheel", ["unpack", "--dest", folder, wheel])
        return next(folder.iterdir())

    def pack(self, contents: Path, folder: Path) -> Path:
        """Pack a reproducible wheel: its bytes do not depend on the time or the umask."""
        for path in filter(Path.is_file, contents.rglob("*")):
            is_executable = path.stat().st_mode & 0o100
            path.chmod(0o755 if is_executable else 0o644)
        self._module("wheel", ["pack", "--dest-dir", folder, contents])
        return next(folder.iterdir())

    def repair(self, wheel: Path, folder: Path, libraries: Path, excluded: Iterable[str]) -> Path:
        """Copy the shared libraries that a wheel needs into it, and set its platform tag.

        The folder `libraries` is searched first. Libraries named in `excluded` are not copied.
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
        return self._patch(["--print-rpath"], library).output.strip().removesuffix(" (legacy)")

    def blank_run_path(self, library: Path) -> None:
        """Set a library's rpath to $ORIGIN. Removing the rpath would leave its text in the file."""
        self._set_run_path(library, ["$ORIGIN"])

    def extend_run_path(self, library: Path, folders: Sequence[str]) -> None:
        if folders:
            self._set_run_path(
                library, [*filter(None, self.run_path(library).split(":")), *folders]
            )

    def set_soname(self, library: Path, name: str) -> None:
        self._patch(["--set-soname", name], library)

    def replace_needed(self, library: Path, old: str, new: str) -> None:
        self._patch(["--replace-needed", old, new], library)

    def _set_run_path(self, library: Path, folders: Sequence[str]) -> None:
        # Like auditwheel, use DT_RPATH. It also applies to the dependencies of dependencies.
        self._patch(["--force-rpath", "--set-rpath", ":".join(dict.fromkeys(folders))], library)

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
        # In pip's isolated build, opbuild's dependencies are not in its Python's site-packages.
        site = package_folder(name).parent
        env = {"PYTHONPATH": str(site), "SOURCE_DATE_EPOCH": build_time(self.world)}
        argv: list[str | Path] = [sys.executable, "-m", name, *arguments]
        self._call(name, Command(argv, site, env | dict(variables or {})))

    def _call(self, name: str, command: Command) -> Completed:
        done = self.run(command)
        if not done.ok:
            detail = tail(done.output, _ERROR_LINES)
            raise Failure.of(Code.BUILD_FAILED, f"{name} failed.", detail=detail)
        return done


def package_folder(name: str) -> Path:
    """Return the folder of one of opbuild's own dependencies, without importing the package."""
    spec = util.find_spec(name)
    if not (spec and spec.origin):
        raise _not_installed(name)
    return Path(spec.origin).parent


def build_time(world: World) -> str:
    """Return the timestamp for the files in a wheel, in seconds since 1970."""
    seconds = world.variable("SOURCE_DATE_EPOCH") or _EARLIEST_ZIP_TIME
    if not re.fullmatch(r"[0-9]{1,10}", seconds):
        message = f"SOURCE_DATE_EPOCH is {seconds!r}. Set it to a number of seconds since 1970."
        raise Failure.of(Code.CONFIG_INVALID, message)
    return seconds


def _not_installed(name: str) -> Failure:
    message = f"{name} is not installed in opbuild's own Python environment."
    return Failure.of(Code.TOOL_MISSING, message, "Install opbuild with its dependencies.")
