"""Finding the files that a build of the ops reads: from the config, and from what steps read."""

import glob
import os
import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from opbuild.engine.api import World
from opbuild.project.generator import Generator
from opbuild.project.library import Library
from opbuild.project.packaging import PYPROJECT, declared_system, description_text, package_roots
from opbuild.project.script_inputs import used_by_command
from opbuild.project.shipping_rule import LeftOut, Reason, ShippingRule
from opbuild.project.sources import SourceSet
from opbuild.tools.bazel import buildfile
from opbuild.tools.cxx import flags, includes, sourcefile
from opbuild.tools.python.interpreter import PROBES
from opbuild.tools.python.uses import Uses
from opbuild.tools.python.venv import ENVIRONMENT_MARKERS

_LIBRARY_PATTERNS = ("*.a", "*.so", "*.so.[0-9]*")
_LARGEST_TEMPLATE = 1 << 20
_SYSTEM_FILE = re.compile(r"/(bin|dev|etc|lib\w*|proc|sbin|sys|usr)/.*")
_NEVER_A_SOURCE = re.compile(r".*/(\.git|__pycache__|(site|dist)-packages|lib/python3[\d.t]*)/.*")
_METADATA_FILE = re.compile(r"README.*|LICEN[CS]E.*|VERSION.*|requirements.*")
_BUILD_FILE = re.compile(
    r"(BUILD|WORKSPACE)(\.bazel)?|MODULE\.bazel|.*\.bzl|\.bazelrc|pyproject\.toml|setup\.(py|cfg)"
)


@dataclass
class BuildInputs:
    """The files that belong in an sdist. Files named by an absolute path count as system files."""

    rule: ShippingRule
    needed: dict[Path, str] = field(default_factory=dict)
    """The files that the build requires, each with a sentence that says why."""
    optional: set[Path] = field(default_factory=set)
    """The files that the build may read."""
    elsewhere: set[Path] = field(default_factory=set)
    """The files and folders that the config names by absolute paths, except the system's own."""
    _workspaces: list[Path] = field(default_factory=list)
    _generators_text: str = ""

    def need(self, paths: Iterable[Path], use: str) -> None:
        paths = list(paths)
        self._note_elsewhere(paths)
        for path in self._own_files(paths):
            self.needed.setdefault(path, use)

    def add_observed(self, names: Iterable[str | Path], use: str | None = None) -> None:
        """Add the project's files that a step has read. With a `use`, the build requires them."""
        files = list(filter(self.is_source, self._own_files(map(self._world.path, names))))
        if use:
            self.need(files, use)
        else:
            self.optional.update(files)

    def is_source(self, path: Path) -> bool:
        """Return whether a file is the user's, and not Python's, git's or opbuild's own."""
        root = self._world.root
        is_inside = path.is_relative_to(root)
        if _NEVER_A_SOURCE.fullmatch(f"/{self._world.name(path)}"):
            return False
        if not is_inside and (_SYSTEM_FILE.fullmatch(str(path)) or PROBES in path.parents):
            return False
        folders = [folder for folder in path.parents if not root.is_relative_to(folder)]
        markers = (folder / name for folder in folders for name in ENVIRONMENT_MARKERS)
        return self.rule.layout.state_dir not in folders and not any(
            map(self._world.exists, markers)
        )

    def add_program(self, text: str, key: str) -> None:
        """Add a compiler that is a script of the project, with the files that the script names."""
        words = [text]
        with suppress(ValueError):  # A quote is not closed.
            words += shlex.split(text)
        named = [self._world.path(word) for word in words if "/" in word]
        self.need(filter(self.is_source, named), f"{key} names this file.")
        used = [path for path in used_by_command(words, self._world) if self.is_source(path)]
        self.need(used, f"The compiler that {key} names uses this file.")
        self.optional.update(
            self._own_files(file for path in used for file in self._files_at(path))
        )

    def add_packaging(self, *, has_backend: bool) -> None:
        """Add the files that describe the package, and those that setup.py and a backend read."""
        world = self._world
        declared = declared_system(world)
        described_by = [PYPROJECT] if has_backend else [PYPROJECT, "README.md"]
        self.optional.update(self._own_files(map(world.path, described_by)))
        for folder in map(world.path, declared.backend_path if declared else ()):
            files = world.glob("*.py", folder) if folder == world.root else self._files_at(folder)
            self.optional.update(self._own_files(files))
        if has_backend:
            self._add_named_files(["setup.py"])

    def add_flags(self, words: Sequence[str], key: str) -> None:
        self.need(flags.named_files(words, self._world), f"{key} names this file.")

    def add_generator(self, generator: Generator, last_read: Iterable[str]) -> None:
        """Add a generator's inputs. `last_read` lists the files that it read in its last run."""
        use, scope = f"[generate.{generator.name}] reads it.", generator.scope
        named = used_by_command(generator.table.command, self._world)
        files = [*generator.inputs(), *(file for path in named for file in self._files_at(path))]
        read = filter(self._world.is_file, map(self._world.path, last_read))
        files = self._own_files([*files, *map(self._from_root, filter(self.is_source, read))])
        self.optional.update(files)
        small = [path for path in files if path.stat().st_size <= _LARGEST_TEMPLATE]
        self._generators_text += " ".join([*generator.table.command, *map(self._world.text, small)])
        self.need([self._world.path(generator.table.command[0])], use)
        self.need(map(self._from_root, generator.named_by_command()), use)
        for pattern in generator.table.inputs:
            if glob.has_magic(pattern) or not self._world.is_file(scope.path(pattern)):
                files = [file for path in scope.expand([pattern]) for file in self._files_at(path)]
                if len(self.rule.left_out(files)) == len(files):  # Nothing would match.
                    self.need(map(self._from_root, files), use)
            else:
                self.need([self._from_root(scope.path(pattern))], use)

    def add_code(self, code: SourceSet, common_flags: Sequence[str]) -> None:
        world, table = self._world, code.table
        for key in ("copts", "nvcc_flags", "linkopts"):
            self.add_flags(getattr(table, key), f"`{key}` of {code.name}")
        words = [*common_flags, *code.inherited("copts"), *table.nvcc_flags]
        words = [*flags.flatten(words, world), *(f"-D{macro}" for macro in table.defines)]
        folders = [*code.inherited("include_dirs"), *flags.values(words, *includes.FOLDER_FLAGS)]
        search = [world.path(name) for name in folders if not name.startswith(("/", "~"))]
        self._note_elsewhere(map(world.path, [*folders, *code.inherited("lib_dirs")]))
        # Include CUDA sources even if CUDA is off: whoever builds the sdist may turn it on.
        suffixes = sourcefile.COMPILED_SUFFIXES
        sources = [self._from_root(path) for path in code.matches() if path.name.endswith(suffixes)]
        sources += [world.path(name) for name in flags.values(words, "-include")]
        read, probed = includes.reachable(sources, search, words, world)
        self.need(read, f"{code.name} is compiled from this file.")
        self.optional.update(self._own_files([*probed, *code.matches()]))
        self._add_libraries(code)
        if self._generators_text:  # Generated code may include any header that a generator names.
            named = [path for path in code.inputs() if path.name in self._generators_text]
            headers = [path for path in named if path.name.endswith(sourcefile.HEADER_SUFFIXES)]
            for paths in includes.reachable(headers, search, words, world):
                self.optional.update(self._own_files(paths))

    def add_python(self, library: Library) -> None:
        for key, file in library.table.python_files.items():  # The config is invalid without them.
            path = self._from_root(self.rule.layout.path(file))
            self.need([path], f"This file is the `{key}` of {library.name}.")
            self._add_named_files([file])
        self._add_named_files(library.table.test)
        for path in map(self.rule.layout.path, library.table.test[1:]):
            if self._world.root in path.parents and os.path.isdir(path):  # noqa: PTH112
                self.optional.update(self._files_at(path))

    def add_workspace(self, folder: Path, names: Iterable[str]) -> None:
        self._workspaces.append(folder)
        paths = [self._from_root(folder / name) for name in names]
        self.optional.update(self._own_files(paths))
        if not folder.is_relative_to(self._world.root):
            self.need(paths[:1], "This file is in a Bazel workspace that the ops are built in.")

    def needed_among(self, left_out: LeftOut, shipped: Collection[Path]) -> dict[Path, str]:
        """Return the left-out files that a shipped file uses, or that describe the build."""
        root, needed = self._world.root, {}
        packaging = description_text(root)
        for path, reason in left_out.items():
            is_local_settings = path.name == ".bazelrc" and reason is Reason.IGNORED
            is_in_a_root = path.parent in (root, *self._workspaces)
            if is_in_a_root and _BUILD_FILE.fullmatch(path.name) and not is_local_settings:
                needed[path] = "This file describes how to build the project."
            elif _METADATA_FILE.fullmatch(path.name) and path.name in packaging:
                needed[path] = "The package's metadata is read from this file."
        for user in sorted(shipped) if left_out else ():
            for path in self._used_by(user) & left_out.keys():
                needed[path] = f"{self._world.name(user)} uses this file."
        return needed

    def _used_by(self, path: Path) -> set[Path]:
        """Return the files that a module imports, a BUILD file names, or a source includes."""
        names: Iterable[str] = ()
        folders = [path.parent, *self._workspaces]
        if path.suffix == ".py" and path.is_file():
            modules = Uses.of(path.read_bytes(), PurePath(path)).modules
            stems = [module.replace(".", "/").replace("//", "/") for module in modules]
            names = [f"{stem}{ending}" for stem in stems for ending in (".py", "/__init__.py")]
            folders = package_roots(self._world.root)
            if not self._world.is_file(path.with_name("__init__.py")):
                folders.append(path.parent)
        elif self._workspaces and path.name in buildfile.NAMES:
            names = re.findall(r'":?([^"\s:*]+)"', self._world.text(path))
        elif self._workspaces and sourcefile.is_cxx(path.name):
            names = [found.name for found in sourcefile.includes(self._world.text(path))]
        return {Path(os.path.normpath(folder / name)) for folder in folders for name in names}

    def _add_libraries(self, code: SourceSet) -> None:
        """Add the linked libraries, and those beside them, which may be aliases or dependencies."""
        world = self._world
        words = list(flags.flatten(code.table.linkopts, world))
        lib_dirs = [*code.inherited("lib_dirs"), *flags.values(words, "-L")]
        folders = [world.path(name) for name in lib_dirs]
        linked = []
        for lib in (*code.inherited("libs"), *flags.values(words, "-l")):
            names = (lib.removeprefix(":"), f"lib{lib}.so", f"lib{lib}.a")
            candidates = [folder / name for folder in (world.root, *folders) for name in names]
            linked += [path for path in candidates if world.is_file(path)][:1]
        self.need(linked, f"{code.name} is linked with this file.")
        for folder in self._inside({*folders, *(path.parent for path in linked)}):
            for pattern in _LIBRARY_PATTERNS:
                self.optional.update(self._own_files(world.glob(pattern, folder)))

    def _add_named_files(self, command: Sequence[str]) -> None:
        """Add the files that a command's scripts import or name. A named folder is too vague."""
        files = self._own_files(used_by_command(command, self._world))
        self.optional.update(filter(self.is_source, files))

    def _note_elsewhere(self, paths: Iterable[Path]) -> None:
        outside = [path for path in paths if not path.is_relative_to(self._world.root)]
        self.elsewhere.update(filter(self._world.exists, filter(self.is_source, outside)))

    def _inside(self, paths: Iterable[Path]) -> list[Path]:
        return [path for path in paths if path.is_relative_to(self._world.root)]

    def _own_files(self, paths: Iterable[Path]) -> list[Path]:
        """Return the existing files whose paths start in the project, with `..` normalised."""
        found = filter(self._world.is_file, self._inside(paths))
        return [Path(os.path.normpath(path)) for path in found]

    def _from_root(self, path: Path) -> Path:
        """Rewrite a path to start in the project, so that it does not count as a system file."""
        return self._world.path(os.path.relpath(path, self._world.root))

    def _files_at(self, path: Path) -> list[Path]:
        if not self._world.is_folder(path):
            return [path]
        return list(filter(self.is_source, self.rule.files_in(path)))

    @property
    def _world(self) -> World:
        return self.rule.world
