"""The compile and link commands of a `sources` op."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from opbuild.engine import files
from opbuild.engine.digests import digest_of
from opbuild.engine.key import Key
from opbuild.engine.process import Command
from opbuild.engine.records import file_name
from opbuild.engine.step import Step
from opbuild.model.facts import TensorFlow
from opbuild.steps.library import Library
from opbuild.steps.project import Project
from opbuild.steps.tensorflow.inspection import TensorFlowStep
from opbuild.steps.toolchain.compiler import CompilerStep
from opbuild.steps.toolchain.nvcc import NvccStep
from opbuild.tf import versions
from opbuild.tools import machine
from opbuild.tools.cxx import compiler, includes, nvcc, sourcefile
from opbuild.tools.cxx.includes import flag_values

_NAMES_AN_OUTPUT = re.compile(r"^-(fopt-info|fdump|D|Wl,-+(Map|dependency-file|soname|h)\b)")
_REGISTERS = re.compile(rb"OpDefBuilder|OpKernelRegistrar")


@dataclass(frozen=True)
class Recipe:
    """Commands run in the project's folder, with paths relative to it where they can be."""

    project: Project
    library: Library
    tensorflow_step: TensorFlowStep
    compiler_step: CompilerStep
    nvcc_step: NvccStep | None

    @property
    def tensorflow(self) -> TensorFlow:
        return self.tensorflow_step.result.facts

    @property
    def folder(self) -> Path:
        return self.project.objects_dir / file_name(self.library.name)

    @property
    def after(self) -> list[Step[Any]]:
        """The steps whose results the commands are made from."""
        return [self.tensorflow_step, self.compiler_step, *filter(None, [self.nvcc_step])]

    @cached_property
    def foreign_dirs(self) -> tuple[str, ...]:
        """Where the headers that are not the user's lie. TensorFlow's folder comes first."""
        folders = [self.tensorflow.folder, self.project.shims_dir]
        folders += self.compiler_step.result.toolchain.include_dirs
        folders += [self.project.toolkit().home] if self.nvcc_step else []
        return tuple(f"{folder}/" for folder in folders)

    @property
    def tensorflow_spellings(self) -> tuple[str, ...]:
        """How a compiler's messages begin when they are about TensorFlow's headers."""
        return self.foreign_dirs[0], f"{self.operand(self.project.shims_dir)}/"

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
        return self.compiler_step.compiler(self.project.world).command(arguments, self.project.root)

    def operand(self, path: Path) -> str:
        """A file name that no compiler can take for an option."""
        name = self.project.world.name(path)
        return f"./{name}" if name.startswith(("-", "@")) else name

    def compile_command(self, source: Path, arguments: Sequence[str | Path]) -> Command:
        words = [*self.compile_flags(source), *arguments, "-c", self.operand(source)]
        command = self.command(words)
        if self.nvcc_step and is_cuda(source):
            seed, version = digest_of(self.operand(source)), self.nvcc_step.result.version
            own = nvcc.reproducible_flags(seed, version)
            return replace(command, argv=[self.project.toolkit().nvcc, *own, *words])
        return command

    def compile_flags(self, source: Path) -> list[str]:
        if source.suffix == ".c":
            flags = [flag for flag in self._compile_flags if not re.match(r"--?std=\w+\+\+", flag)]
            return ["-x", "c", *flags]
        flags = [f"-std={versions.cxx_standard(self.tensorflow)}", *self._compile_flags]
        if is_cuda(source):
            host = [
                word
                for word in self.compiler_step.compiler(self.project.world).argv
                if word[0] != "-"
            ][-1]
            return nvcc.flags(flags, host, self._capabilities())
        return flags

    @cached_property
    def _compile_flags(self) -> list[str]:
        project, table = self.project, self.library.table
        folders = [f"-I{self._folder(name)}" for name in table.include_dirs]
        flags = ["-O2", "-fPIC", *folders, *versions.compile_flags(self.tensorflow)]
        if self._shims:
            flags.append(f"-I{self.operand(project.shims_dir)}")
        if self.nvcc_step:  # Host files need these too, or they would not register the kernels.
            flags += ["-DGOOGLE_CUDA=1", f"-I{self.project.toolkit().include_dir}"]
        if project.tree and project.tree_op(self.library).sources:
            # An op in the tree names its own headers from the root. The wheel's come first.
            flags.append(f"-I{self.operand(project.tree.root)}")
        defines = [f"-D{self._fill(each)}" for each in table.defines]
        return [*flags, *self._path_maps, *defines, *self._copts]

    @property
    def _path_maps(self) -> list[str]:
        aliases = self._aliases[::-1] if self.compiler_step.result.toolchain.maps_paths else []
        return [f"-ffile-prefix-map={real}={alias}" for real, alias in aliases]

    @property
    def _copts(self) -> list[str]:
        return list(map(self._fill, [*self.project.config.build.copts, *self.library.table.copts]))

    @cached_property
    def _shims(self) -> dict[str, Path]:
        cuda = self.project.toolkit().include_dir if self.nvcc_step else None
        return versions.include_shims(self.tensorflow, cuda)

    def make_shims(self) -> None:
        """Links in opbuild's own folder, so that site-packages is never edited."""
        for name, folder in self._shims.items():
            with files.replacing(self.project.shims_dir / name) as link:
                link.symlink_to(folder)

    def _capabilities(self) -> list[str]:
        assert self.nvcc_step
        known = self.nvcc_step.result.architectures
        wheels = [
            each for each in self.tensorflow.cuda_capabilities if nvcc.architecture(each) in known
        ]
        return self.project.config.cuda.compute_capabilities or wheels

    def _fill(self, text: str) -> str:
        text = text.replace("{tf_include}", str(self.tensorflow.include_dir))
        if self.nvcc_step:
            text = text.replace("{cuda_home}", str(self.project.toolkit().home))
        return text

    def _folder(self, name: str) -> str:
        return self.operand(self.project.path(self._fill(name)))

    def link_flags(self) -> list[str]:
        """What follows the objects: a linker drops a library that comes before its user."""
        table = self.library.table
        # Compile options such as -fopenmp bring a run-time library with them.
        runtime = [
            flag for flag in self._copts if re.match(r"-(fopenmp|pthread|flto|fuse-ld)", flag)
        ]
        if any(flag.startswith("-flto") for flag in runtime):  # Then the link compiles too.
            runtime += self._path_maps
        return [
            *(f"-L{self._folder(name)}" for name in table.lib_dirs),
            *(flag for name in table.libs for flag in self._library_flags(self._fill(name))),
            *runtime,
            *map(self._fill, table.linkopts),
            *(self.project.toolkit().link_flags if self.nvcc_step else ()),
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
        text = shlex.join(map(self.portable, flags))
        settings = {
            **({} if abi is None else {"cxx11_abi": str(abi)}),
            "the installed TensorFlow": self.tensorflow_step.result.digest,
            "the compiler": self.compiler_step.result.digest,
            **({"nvcc": self.nvcc_step.result.digest} if self.nvcc_step else {}),
            f"the {what} flags": text,
            **self.project.world.variables(compiler.VARIABLES),
        }
        if "=native" in text:
            settings["the processor"] = digest_of(machine.cpu_features())
        # Response files, linker scripts and plug-ins appear in no depfile.
        inputs = (flag for flag in flags if not _NAMES_AN_OUTPUT.search(flag))
        words = {word for flag in inputs for word in (flag, *re.split("^@|[,=]", flag))}
        named = [self.project.root / word for word in sorted(words) if word[:1] != "-"]
        return Key(settings, self.project.world.files(filter(os.path.isfile, named)))

    @property
    def _aliases(self) -> list[tuple[str, str]]:
        """Folders whose real names must not reach the objects or their keys."""
        return [
            (str(self.tensorflow.folder), "site-packages/tensorflow"),
            (str(self.project.root), "."),
        ]

    def portable(self, flag: str) -> str:
        """A flag as it would be in any folder. A path that reaches the output stays as it is."""
        if re.match(r"(-Xcompiler='?)?(-I|-L|-ffile-prefix-map=)", flag):
            for real, alias in self._aliases:
                flag = re.sub(f"{re.escape(real)}(?=[/=]|$)", alias, flag)
        return flag

    def _library_flags(self, name: str) -> list[str]:
        folders = [self.project.root / self._folder(each) for each in self.library.table.lib_dirs]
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


def is_cuda(source: Path) -> bool:
    return sourcefile.is_cuda(source)


def _file_names(library: str) -> list[str]:
    return [library[1:]] if library.startswith(":") else [f"lib{library}.so", f"lib{library}.a"]
