"""The compile commands of a `sources` op or a helper."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from opbuild.engine.api import Command, digest_of
from opbuild.project.sources import SourceSet
from opbuild.steps.ops import narrowing
from opbuild.steps.ops.pch.header import Compilation, PchSetup
from opbuild.steps.ops.toolset import Cuda, Toolset
from opbuild.tf import versions
from opbuild.tools.cxx import includes, nvcc, sourcefile
from opbuild.tools.cxx.compiler import KEEP_LINKS

_CXX_STANDARD = re.compile(r"--?std=\w+\+\+")


@dataclass(frozen=True)
class CompileRecipe:
    tools: Toolset
    code: SourceSet
    narrowed_to: tuple[str, ...] = ()
    """If set, CUDA sources are compiled only for these compute capabilities."""

    def object_of(self, source: Path) -> Path:
        # The hash tells apart sources that have the same name in different folders.
        path_hash = digest_of(self.tools.operand(source))[:8]
        return self.code.objects_dir / f"{source.stem[:80]}-{path_hash}.o"

    def depfile_of(self, source: Path) -> Path:
        return self.object_of(source).with_suffix(".d")

    def command(self, source: Path, header_flags: tuple[str, ...] = ()) -> Command:
        """Return the command that compiles a source and writes its depfile."""
        output_flags = self._output_flags(source, self.object_of(source), self.depfile_of(source))
        return self.bare_command(source, [*header_flags, *output_flags])

    def in_parallel(self, command: Command, jobs: int) -> Command:
        """Let an nvcc command compile up to `jobs` architectures at once. No byte changes."""
        assert self.tools.cuda
        threads = min(jobs, len(set(map(nvcc.architecture, self._capabilities(self.tools.cuda)))))
        if threads < 2 or nvcc.sets_threads(self.code.table.nvcc_flags):
            return command
        return replace(command.with_arguments([f"--threads={threads}"]), jobs=threads)

    @cached_property
    def narrowed(self) -> "CompileRecipe":
        """This recipe with only the GPU architectures that the current command needs."""
        cuda = self.tools.cuda
        if not cuda or cuda.only_for is None:
            return self
        if nvcc.sets_architectures(self.code.inherited("nvcc_flags")):
            return self
        return replace(
            self, narrowed_to=narrowing.narrowed(self._capabilities(cuda), cuda.only_for)
        )

    def trial_command(self, source: Path, output: Path) -> Command:
        """Return the command that compiles a source to `output`, without a depfile."""
        return self.bare_command(source, self._output_flags(source, output, None))

    def preprocess_command(
        self, source: Path, output: Path, depfile: Path | None = None
    ) -> Command:
        """Return the command that preprocesses a source with its compile flags."""
        return self.bare_command(source, self._output_flags(source, output, depfile), action="-E")

    def bare_command(self, source: Path, arguments: list[str], action: str = "-c") -> Command:
        """Return a compiler command for a source, with its flags and `arguments` but no output."""
        name = self.tools.operand(source)
        words = [*self.flags_for(source), *arguments, action, name]
        command = self.tools.command(words)
        if (cuda := self.tools.cuda) and sourcefile.is_cuda(source):
            reproducible = nvcc.reproducible_flags(digest_of(name), cuda.nvcc.version)
            return replace(command, argv=[cuda.toolkit.nvcc, *reproducible, *words])
        return command

    def flags_for(self, source: Path) -> list[str]:
        if source.suffix == ".c":
            return ["-x", "c", *(flag for flag in self.cxx_flags if not _CXX_STANDARD.match(flag))]
        if self.tools.cuda and sourcefile.is_cuda(source):
            return self.nvcc_flags(self.tools.cuda)
        return self.cxx_flags

    @cached_property
    def cxx_flags(self) -> list[str]:
        """The flags for a C++ source. The flags for C and CUDA sources are derived from these."""
        tools, table = self.tools, self.code.table
        tensorflow = tools.tensorflow.facts
        words = [f"-std={versions.cxx_standard(tensorflow)}", "-O2", "-fPIC"]
        words += tools.identity.cpu_flags
        words += [f"-I{tools.folder(name)}" for name in self.code.inherited("include_dirs")]
        if self.code.scope.generated:
            words.append(f"-I{tools.layout.generated}")
        words += versions.compile_flags(tensorflow)
        for package in tools.package_flags(self.code):
            words += package.compile_flags
        if tools.conda:
            words += tools.conda.compile_flags
        if tools.shims:
            words.append(f"-I{tools.operand(tools.layout.shims_dir)}")
        if tools.cuda:  # Host code needs these too, or it would not register the GPU kernels.
            words.append("-DGOOGLE_CUDA=1")
            words += [f"-I{folder}" for folder in tools.cuda.toolkit.include_dirs(tools.world)]
        tree = self.code.scope.tree
        if tree and self.code.in_tree(tree).sources:
            # In-tree ops include headers relative to the tree's root. The wheel's headers go first.
            words.append(f"-I{tools.operand(tree)}")
        words += tools.path_maps
        words += [f"-D{tools.fill(macro)}" for macro in table.defines]
        words += map(tools.fill, [*tools.config.build.copts, *table.copts])
        return [*words, *tools.layout.profile.compiler_flags]

    @property
    def all_flags(self) -> list[str]:
        """The C++ and nvcc flags together, used to find the files that any flag refers to."""
        return [*self.cxx_flags, *map(self.tools.fill, self.code.table.nvcc_flags)]

    def nvcc_flags(self, cuda: Cuda) -> list[str]:
        own = map(self.tools.fill, self.code.table.nvcc_flags)
        words = nvcc.flags(self.cxx_flags, self._host_compiler, self._capabilities(cuda))
        if self.narrowed_to:
            words += nvcc.architecture_list_flags(self._all_capabilities(cuda))
        return [*words, *own]

    @property
    def needs_device_link(self) -> bool:
        return bool(self.tools.cuda) and nvcc.is_relocatable(self.code.inherited("nvcc_flags"))

    def device_link(self, inputs: Sequence[Path], output: Path) -> Command:
        """Return the command that links the CUDA device code in objects and archives."""
        tools, given = self.tools, self.code.inherited("nvcc_flags")
        assert tools.cuda
        target = nvcc.target_flags(self._host_compiler, self._capabilities(tools.cuda))
        words = [*nvcc.DEVICE_LINK, *target, *nvcc.for_device_link(given)]
        words += [*map(tools.operand, inputs), "-o", tools.operand(output)]
        return replace(tools.command([]), argv=[tools.cuda.toolkit.nvcc, *words])

    def search_path(self) -> list[str]:
        """Return the folders that the compiler searches for headers, in order."""
        tools = self.tools
        built_in = tools.identity.toolchain.include_dirs
        return includes.search_path(self.all_flags, built_in, tools.layout.root, tools.world)

    @cached_property
    def pch_setup(self) -> PchSetup:
        tools = self.tools
        return PchSetup(
            compiler=tools.command([]),
            flags=self.cxx_flags,
            is_clang=tools.identity.toolchain.is_clang,
            settings=tools.key([], self.cxx_flags).settings,
            named_files=tools.named_files(self.cxx_flags),
            search_path=self.search_path(),
            keyed_prefixes=(tools.tensorflow_prefix,),
        )

    def compilation(self, source: Path) -> Compilation:
        """Return the details of a source's compile that decide its precompiled header."""
        tools = self.tools
        return Compilation(
            source=tools.operand(source),
            setup=self.pch_setup,
            is_foreign=lambda path: path.startswith(tools.foreign_prefixes),
            is_heavy=lambda path: path.startswith(tools.tensorflow_prefix),
            pch_dir=tools.layout.pch_dir,
        )

    def _output_flags(self, source: Path, output: Path, depfile: Path | None) -> list[str]:
        words = []
        if depfile:
            words += ["-MD", "-MT", "object", "-MF", self.tools.operand(depfile)]
        if not self.tools.identity.toolchain.is_clang:
            words.append(nvcc.forward(KEEP_LINKS) if sourcefile.is_cuda(source) else KEEP_LINKS)
        return [*words, "-o", self.tools.operand(output)]

    @property
    def _host_compiler(self) -> str:
        programs = [word for word in self.tools.compiler.argv if not word.startswith("-")]
        return programs[-1]  # A launcher such as ccache comes before it.

    def _capabilities(self, cuda: Cuda) -> list[str]:
        return list(self.narrowed_to) or self._all_capabilities(cuda)

    def _all_capabilities(self, cuda: Cuda) -> list[str]:
        """Return the configured compute capabilities, or else TensorFlow's that nvcc supports."""
        if configured := self.tools.config.cuda.compute_capabilities:
            return configured
        in_wheel = self.tools.tensorflow.facts.cuda_capabilities
        return [name for name in in_wheel if nvcc.architecture(name) in cuda.nvcc.architectures]
