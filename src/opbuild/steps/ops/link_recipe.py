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
_NEEDS_DEFAULT_LINKER = re.compile(r"-flto|-T|--script")


@dataclass(frozen=True)
class LinkRecipe:
    tools: Toolset
    code: SourceSet
    objects: Sequence[Path]
    """The objects of the library's sources, and then its helpers' archives."""
    configured_path: Path | None = None
    """The library's path in a build without a variant or a profile."""

    @cached_property
    def copts(self) -> list[str]:
        """The user's compiler flags for all the linked code, including the helpers."""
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
        """The fast linker's name, or None if the user's flags select or need another linker."""
        if self._has_user_flag(_CHOOSES_A_LINKER) or self._has_user_flag(_NEEDS_DEFAULT_LINKER):
            return None
        return self.tools.identity.toolchain.fast_linker

    @cached_property
    def flags(self) -> list[str]:
        """The flags that go after the objects. A linker drops any library listed before them."""
        tools, code = self.tools, self.code
        words = [f"-L{tools.folder(name)}" for name in code.inherited("lib_dirs")]
        words = [*self._project_library_flags(), *words]
        for name in code.inherited("libs"):
            words += self._library_flags(tools.fill(name))
        for package in tools.package_flags(code):
            words += package.link_flags
            # pkg-config gives -L only for folders that the system does not search by default.
            for folder in flags.values(package.link_flags, "-L"):
                words += linker.run_path(tools.layout.path(folder))
        # Compile options such as -fopenmp also need their runtime library to be linked.
        words += filter(_NEEDED_AT_LINK.match, self.copts)
        if any(flag.startswith("-fsanitize=") for flag in self.copts):
            words += sanitizers.link_flags(tools.identity.toolchain, tools.world)
        if any(flag.startswith("-flto") for flag in self.copts):  # LTO compiles at link time.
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
        """Return the command that links the library and reports which files it read."""
        return self._command(self.fast_linker, self.tools.identity.toolchain.has_link_depfile)

    def fallback_command(self) -> Command:
        """Return the command to try after a failed link, without options that may be rejected.

        It uses the default linker, which accepts more options than a fast one. If the user chose
        the linker, it asks for no depfile, because that linker may be too old to write one.
        """
        is_default = not self._has_user_flag(_CHOOSES_A_LINKER)
        return self._command(None, is_default and self.tools.identity.toolchain.has_link_depfile)

    def bare_command(self, options: Sequence[str], output: Path) -> Command:
        objects = map(self.tools.operand, self.objects)
        words = [*options, "-shared", *objects, *self.flags, "-o", self.tools.operand(output)]
        return self.tools.command(words)

    def key(self, commands: Sequence[Command], compile_flags: Sequence[str] = ()) -> Key:
        """Return a key for `commands`, which end with the link. The caller adds input files."""
        key = self.tools.key(commands, [*compile_flags, *self.flags])
        if self.fast_linker:
            key.add("linker", self.tools.identity.linker_digest, label="the linker")
        return key

    def library_dirs(self) -> list[Path]:
        """Return the folders that the linker searches for libraries before its default folders."""
        world = self.tools.world
        folders = flags.values(list(flags.flatten(self.flags, world)), "-L")
        folders += (world.variable("LIBRARY_PATH") or "").split(":")
        return [world.path(folder) for folder in folders if folder]

    def library_candidates(self) -> list[Path]:
        """Return every path that a -l flag could match. A new file there must cause a relink."""
        candidates = []
        for name in flags.values(list(flags.flatten(self.flags, self.tools.world)), "-l"):
            candidates += _library_paths(name, self.library_dirs())
        return candidates

    def _command(self, linker_name: str | None, with_depfile: bool) -> Command:
        # Without -z defs, a missing symbol would be reported only when the library is loaded.
        options = [*linker.selection(linker_name), "-Wl,-z,defs", "-Wl,--trace,-v"]
        if with_depfile:
            options.append(f"-Wl,--dependency-file={self.tools.operand(self.depfile)}")
        return self.bare_command(options, self.linker_output)

    def _project_library_flags(self) -> list[str]:
        """Return the flags with which the linker and the loader find the project's libraries."""
        tools, paths = self.tools, self.code.scope.library_paths
        folders = [paths[path].parent for path in self.code.linked_files() if path in paths]
        own = paths.get(self.configured_path) if self.configured_path else None
        words = []
        for folder in dict.fromkeys(folders):
            origin = tools.world.resolve(own.parent if own else tools.layout.output_dir)
            relative = os.path.relpath(tools.world.resolve(folder), origin)
            run_path = "$ORIGIN" if relative == "." else f"$ORIGIN/{relative}"
            words += [f"-L{tools.operand(folder)}", *linker.run_path(run_path)]
        return words

    def _rebased_run_paths(self, words: Sequence[str]) -> list[str]:
        """Return the user's $ORIGIN run paths, adjusted for a variant's or profile's subfolder."""
        layout = self.tools.layout
        if layout.is_base_release or not self.configured_path:
            return []
        relative = os.path.relpath(self.configured_path.parent, layout.output_dir)
        rebased = []
        for word in flags.flatten(words, self.tools.world):
            for rest in _FROM_ORIGIN.findall(word):
                rebased += linker.run_path(f"$ORIGIN/{os.path.normpath(relative + rest)}")
        return rebased

    def _has_user_flag(self, pattern: re.Pattern[str]) -> bool:
        given = [*self.copts, *self.code.inherited("linkopts")]
        return any(map(pattern.match, flags.flatten(given, self.tools.world)))

    def _library_flags(self, name: str) -> list[str]:
        """Return the flags for an entry of `libs`, which is a path or a name for -l."""
        world, built = self.tools.world, self.code.scope.library_paths

        def exists(path: Path) -> bool:
            return path in built or world.is_file(path)

        lib_dirs = self.code.inherited("lib_dirs")
        folders = [world.path(self.tools.folder(text)) for text in lib_dirs]
        if "/" in name or name.endswith(".a"):
            paths = [self.tools.layout.path(name), *(folder / name for folder in folders)]
            found = next(filter(exists, paths), None)
            words = [self.tools.operand(found or paths[0])]
        else:
            if ".so" in Path(name).suffixes and not name.startswith(":"):
                name = f":{name}"
            found = next(filter(exists, _library_paths(name, folders)), None)
            words = [f"-l{name}"]
        if found and found in built:  # A project library: use this variant's or profile's build.
            return [f"-l:{built[found].name}"]
        if found and found.suffix == ".a" and self._registers_ops(found):
            # No code refers to an op's registration, so the linker would otherwise drop it.
            return ["-Wl,--whole-archive", *words, "-Wl,--no-whole-archive"]
        return words

    def _registers_ops(self, path: Path) -> bool:
        return self.tools.world.remember(("registers", path), lambda: linking.registers_ops(path))


def _library_paths(library: str, folders: Sequence[Path]) -> list[Path]:
    """Return the paths that the linker tries for `-l<library>`, in order."""
    names = [f"lib{library}.so", f"lib{library}.a"]
    if library.startswith(":"):
        names = [library[1:]]
    return [folder / name for folder in folders for name in names]
