"""The compile and link commands of a `sources` op."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from opbuild.engine.digests import digest_of
from opbuild.engine.key import Key
from opbuild.engine.process import Command
from opbuild.engine.records import file_name
from opbuild.model.facts import TensorFlow
from opbuild.steps.library import Library
from opbuild.steps.project import Project
from opbuild.steps.tensorflow import TensorFlowStep
from opbuild.steps.toolchain import CompilerStep
from opbuild.tf import versions
from opbuild.tools import compiler, includes, machine
from opbuild.tools.includes import flag_values

_REGISTERS = re.compile(rb"OpDefBuilder|OpKernelRegistrar")


@dataclass(frozen=True)
class Recipe:
    """Commands run in the project's folder, with paths relative to it where they can be."""

    project: Project
    library: Library
    tensorflow_step: TensorFlowStep
    compiler_step: CompilerStep

    @property
    def tensorflow(self) -> TensorFlow:
        return self.tensorflow_step.result.facts

    @property
    def folder(self) -> Path:
        return self.project.objects_dir / file_name(self.library.name)

    @cached_property
    def foreign_dirs(self) -> tuple[str, ...]:
        """Where the headers that are not the user's lie: TensorFlow's folder, then the system's."""
        system = self.compiler_step.result.toolchain.include_dirs
        return tuple(f"{folder}/" for folder in (self.tensorflow.folder, *system))

    @property
    def fast_linker(self) -> list[str]:
        """The flag that selects one, unless the user's flags choose or need a linker."""
        linker = self.compiler_step.result.toolchain.fast_linker
        flags = [*self._copts, *self.library.table.linkopts]
        particular = any(
            re.match(r"-fuse-ld|-flto|-B|--ld-path|(-Wl,)?(-T|--script)", f) for f in flags
        )
        return [f"-fuse-ld={linker}"] if linker and not particular else []

    def search_path(self, flags: Sequence[str]) -> list[str]:
        system = self.compiler_step.result.toolchain.include_dirs
        return includes.search_path(flags, system, self.project.root)

    def object_of(self, source: Path) -> Path:
        # Projects reuse file names in different folders.
        return self.folder / f"{source.stem[:80]}-{digest_of(self.operand(source))[:8]}.o"

    def command(self, arguments: Sequence[str | Path]) -> Command:
        return self.compiler_step.compiler.command(arguments, self.project.root)

    def operand(self, path: Path) -> str:
        """A file name that no compiler can take for an option."""
        name = self.project.digests.name(path)
        return f"./{name}" if name.startswith(("-", "@")) else name

    def compile_flags(self, source: Path) -> list[str]:
        if source.suffix == ".c":
            flags = [flag for flag in self._compile_flags if not re.match(r"--?std=\w+\+\+", flag)]
            return ["-x", "c", *flags]
        return [f"-std={versions.cxx_standard(self.tensorflow)}", *self._compile_flags]

    @cached_property
    def _compile_flags(self) -> list[str]:
        project, table = self.project, self.library.table
        folders = [f"-I{self.operand(project.path(name))}" for name in table.include_dirs]
        flags = ["-O2", "-fPIC", *folders, *versions.compile_flags(self.tensorflow)]
        if project.tree and project.tree_op(self.library).sources:
            # An op in the tree names its own headers from the root. The wheel's come first.
            flags.append(f"-I{self.operand(project.tree.root)}")
        if self.compiler_step.result.toolchain.maps_paths:
            flags += [f"-ffile-prefix-map={real}={alias}" for real, alias in self._aliases[::-1]]
        return [*flags, *(f"-D{each}" for each in table.defines), *self._copts]

    @property
    def _copts(self) -> list[str]:
        return [*self.project.config.build.copts, *self.library.table.copts]

    def link_flags(self) -> list[str]:
        """What follows the objects: a linker drops a library that comes before its user."""
        table = self.library.table
        # Compile options such as -fopenmp bring a run-time library with them.
        runtime = [
            flag for flag in self._copts if re.match(r"-(fopenmp|pthread|flto|fuse-ld)", flag)
        ]
        return [
            *(f"-L{self.operand(self.project.path(name))}" for name in table.lib_dirs),
            *(flag for name in table.libs for flag in self._library_flags(name)),
            *runtime,
            *table.linkopts,
            *self.tensorflow.link_flags,
        ]

    def library_candidates(self) -> list[Path]:
        """Where the linker may look for each -l; a file that appears there changes the link."""
        flags = self.link_flags()
        names = [name for lib in flag_values(flags, "-l") for name in _file_names(lib)]
        folders = [*flag_values(flags, "-L"), *os.environ.get("LIBRARY_PATH", "").split(":")]
        return [self.project.root / folder / name for folder in folders if folder for name in names]

    def link_key(self, arguments: Sequence[str]) -> Key:
        linker = {"the linker": self.compiler_step.result.linker_digest} if self.fast_linker else {}
        return self.key("link", arguments) | Key(linker)

    def key(self, what: str, flags: Sequence[str]) -> Key:
        """What a command with these flags depends on, beside the files that it is given."""
        abi = self.project.config.build.cxx11_abi
        text = shlex.join(map(self._portable, flags))
        settings = {
            **({} if abi is None else {"cxx11_abi": str(abi)}),
            "the installed TensorFlow": self.tensorflow_step.result.digest,
            "the compiler": self.compiler_step.result.digest,
            f"the {what} flags": text,
            **compiler.influential_environment(),
        }
        if "=native" in text:
            settings["the processor"] = digest_of(machine.cpu_features())
        # Response files, linker scripts and plug-ins appear in no depfile.
        words = {word for flag in flags for word in re.split("^@|[,=]", flag) if word[:1] != "-"}
        named = [self.project.root / word for word in sorted(words)]
        return Key(settings, self.project.digests.files(filter(os.path.isfile, named)))

    @property
    def _aliases(self) -> list[tuple[str, str]]:
        """Folders whose real names must not reach the objects or their keys."""
        return [
            (str(self.tensorflow.folder), "site-packages/tensorflow"),
            (str(self.project.root), "."),
        ]

    def _portable(self, flag: str) -> str:
        """A flag as it would be in any folder. A path that reaches the output stays as it is."""
        if flag.startswith(("-I", "-L", "-ffile-prefix-map=")):
            for real, alias in self._aliases:
                flag = flag.replace(real, alias)
        return flag

    def _library_flags(self, name: str) -> list[str]:
        folders = [self.project.path(folder) for folder in self.library.table.lib_dirs]
        if "/" in name or self.project.path(name).suffix == ".a":
            found = [self.project.path(name), *(folder / name for folder in folders)]
            path = next((path for path in found if path.is_file()), found[0])
            flags = [self.operand(path)]
        else:
            name = f":{name}" if ".so" in Path(name).suffixes and name[0] != ":" else name
            found = [folder / file for folder in folders for file in _file_names(name)]
            path = next((path for path in found if path.is_file()), Path())
            flags = [f"-l{name}"]
        if path.suffix == ".a" and path.is_file() and _REGISTERS.search(path.read_bytes()):
            # Nothing refers to a registration, so the linker would leave it out.
            return ["-Wl,--whole-archive", *flags, "-Wl,--no-whole-archive"]
        return flags


def _file_names(library: str) -> list[str]:
    return [library[1:]] if library.startswith(":") else [f"lib{library}.so", f"lib{library}.a"]
