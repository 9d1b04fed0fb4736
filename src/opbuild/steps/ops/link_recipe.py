"""The link command of a `sources` op."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from opbuild.engine.api import Command, Key
from opbuild.engine.disk import TEMPORARY_SUFFIX
from opbuild.project.sources import SourceSet
from opbuild.steps.ops.toolset import Toolset
from opbuild.tf import linking
from opbuild.tools.cxx import flags, linker, nvcc, sanitizers

_NEEDED_AT_LINK = re.compile(
    r"-(fopenmp|pthread|flto|fuse-ld|f(no-)?sanitize|-?coverage$|fprofile-(arcs|(instr-)?generate))"
)
_CHOOSES_A_LINKER = re.compile(r"-fuse-ld|-B(?!static|dynamic|symbolic)|--ld-path")
_FROM_ORIGIN = re.compile(r"\$(?:ORIGIN|\{ORIGIN\})([^:]*)")
_NEEDS_THE_DEFAULT_LINKER = re.compile(r"-flto|-T|--script")


@dataclass(frozen=True)
class LinkRecipe:
    tools: Toolset
    code: SourceSet
    objects: Sequence[Path]
    """The library's own objects, and then its helpers' archives."""
    plain_path: Path | None = None
    """Where the library lies with neither a variant nor a profile."""

    @cached_property
    def copts(self) -> list[str]:
        """The user's compiler flags, for any of the code that is linked."""
        given = [*self.tools.config.build.copts, *self.code.inherited("copts")]
        return [*map(self.tools.fill, given), *self.tools.layout.profile.compiler_flags]

    @property
    def output(self) -> Path:
        return self.code.objects_dir / "library.so"

    @property
    def linker_output(self) -> Path:
        folder = self.tools.layout.linking_dir / self.code.objects_dir.name
        return folder / f".library.so{TEMPORARY_SUFFIX}"

    @property
    def depfile(self) -> Path:
        return self.code.objects_dir / "library.d"

    @cached_property
    def fast_linker(self) -> str | None:
        """The fast linker, unless the user's flags choose or need another."""
        if self._user_says(_CHOOSES_A_LINKER) or self._user_says(_NEEDS_THE_DEFAULT_LINKER):
            return None
        return self.tools.identity.toolchain.fast_linker

    @cached_property
    def flags(self) -> list[str]:
        """What follows the objects: a linker drops a library that comes before its user."""
        tools, code = self.tools, self.code
        words = [f"-L{tools.folder(name)}" for name in code.inherited("lib_dirs")]
        if not code.scope.moved.keys().isdisjoint(code.linked_files()):
            beside = f"-L{tools.operand(tools.layout.output_dir)}"
            words = [beside, *linker.run_path("$ORIGIN"), *words]
        for name in code.inherited("libs"):
            words += self._library_flags(tools.fill(name))
        for package in tools.package_flags(code):
            words += package.link_flags
            # pkg-config names only the folders that the system does not search by itself.
            for folder in flags.values(package.link_flags, "-L"):
                words += linker.run_path(tools.layout.path(folder))
        # Compile options such as -fopenmp bring a run-time library with them.
        words += filter(_NEEDED_AT_LINK.match, self.copts)
        if any(flag.startswith("-fsanitize=") for flag in self.copts):
            words += sanitizers.link_flags(tools.identity.toolchain, tools.world)
        if any(flag.startswith("-flto") for flag in self.copts):  # Then the link compiles too.
            words += tools.path_maps
        words += map(tools.fill, code.inherited("linkopts"))
        words += self._rebased_run_paths(code.inherited("linkopts"))
        if tools.cuda:
            if nvcc.is_relocatable(code.inherited("nvcc_flags")):
                words.append(nvcc.DEVICE_RUNTIME)
            words += tools.cuda.toolkit.link_flags
        words += tools.tensorflow.facts.link_flags
        if tools.conda:
            words += tools.conda.link_flags
        return words

    def command(self) -> Command:
        """Return the command that makes the library, and says what it read."""
        return self._command(self.fast_linker, self.tools.identity.toolchain.has_link_depfile)

    def fallback_command(self) -> Command:
        """Return the command to try after a failure, without what a linker may not accept.

        The default linker takes more options than a fast one, and the user's own may be old.
        """
        is_known = not self._user_says(_CHOOSES_A_LINKER)
        return self._command(None, is_known and self.tools.identity.toolchain.has_link_depfile)

    def bare_command(self, options: Sequence[str], output: Path) -> Command:
        objects = map(self.tools.operand, self.objects)
        words = [*options, "-shared", *objects, *self.flags, "-o", self.tools.operand(output)]
        return self.tools.command(words)

    def key(self, commands: Sequence[Command], compile_flags: Sequence[str] = ()) -> Key:
        """Return the key of some commands that end in the link, without their input files."""
        key = self.tools.key(commands, [*compile_flags, *self.flags])
        if self.fast_linker:
            key.add("linker", self.tools.identity.linker_digest, label="the linker")
        return key

    def library_dirs(self) -> list[Path]:
        """Return the folders in which the linker looks for libraries, before its own."""
        world = self.tools.world
        folders = flags.values(list(flags.flatten(self.flags, world)), "-L")
        folders += (world.variable("LIBRARY_PATH") or "").split(":")
        return [world.path(folder) for folder in folders if folder]

    def library_candidates(self) -> list[Path]:
        """Return where the linker may look for each -l. A file that appears there matters."""
        candidates = []
        for name in flags.values(list(flags.flatten(self.flags, self.tools.world)), "-l"):
            candidates += _places_of(name, self.library_dirs())
        return candidates

    def _command(self, linker_name: str | None, with_depfile: bool) -> Command:
        # Without -z defs, a missing symbol would only show at load.
        options = [*linker.selection(linker_name), "-Wl,-z,defs", "-Wl,--trace,-v"]
        if with_depfile:
            options.append(f"-Wl,--dependency-file={self.tools.operand(self.depfile)}")
        return self.bare_command(options, self.linker_output)

    def _rebased_run_paths(self, words: Sequence[str]) -> list[str]:
        """Return flags by which the user's $ORIGIN paths still hold from a deeper output folder."""
        layout = self.tools.layout
        if layout.is_plain or not self.plain_path:
            return []
        way_back = os.path.relpath(self.plain_path.parent, layout.output_dir)
        rebased = []
        for word in flags.flatten(words, self.tools.world):
            for rest in _FROM_ORIGIN.findall(word):
                rebased += linker.run_path(f"$ORIGIN/{os.path.normpath(way_back + rest)}")
        return rebased

    def _user_says(self, pattern: re.Pattern[str]) -> bool:
        given = [*self.copts, *self.code.inherited("linkopts")]
        return any(map(pattern.match, flags.flatten(given, self.tools.world)))

    def _library_flags(self, name: str) -> list[str]:
        """Return the flags for an entry of `libs`, which is a path or a name for -l."""
        world, moved = self.tools.world, self.code.scope.moved

        def is_there(path: Path) -> bool:
            return path in moved or world.is_file(path)

        lib_dirs = self.code.inherited("lib_dirs")
        folders = [world.path(self.tools.folder(text)) for text in lib_dirs]
        if "/" in name or name.endswith(".a"):
            places = [self.tools.layout.path(name), *(folder / name for folder in folders)]
            found = next(filter(is_there, places), None)
            words = [self.tools.operand(found or places[0])]
        else:
            if ".so" in Path(name).suffixes and not name.startswith(":"):
                name = f":{name}"
            found = next(filter(is_there, _places_of(name, folders)), None)
            words = [f"-l{name}"]
        if found and found in moved:  # Another library of the project: this build's, not that one.
            return [f"-l:{moved[found].name}"]
        if found and found.suffix == ".a" and self._registers_ops(found):
            # Nothing refers to a registration, so the linker would leave it out.
            return ["-Wl,--whole-archive", *words, "-Wl,--no-whole-archive"]
        return words

    def _registers_ops(self, path: Path) -> bool:
        return self.tools.world.remember(("registers", path), lambda: linking.registers_ops(path))


def _places_of(library: str, folders: Sequence[Path]) -> list[Path]:
    """Return the files that `-l` with this name may stand for, in the linker's order."""
    names = [f"lib{library}.so", f"lib{library}.a"]
    if library.startswith(":"):
        names = [library[1:]]
    return [folder / name for folder in folders for name in names]
