"""The compile commands of a `sources` op or a helper."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from opbuild.engine.api import Command, digest_of
from opbuild.project.sources import SourceSet
from opbuild.steps.ops.pch import PchSetup
from opbuild.steps.ops.precompiled import Compilation
from opbuild.steps.ops.toolset import Cuda, Toolset
from opbuild.tf import versions
from opbuild.tools.cxx import includes, nvcc, sourcefile
from opbuild.tools.cxx.compiler import KEEP_LINKS

_CXX_STANDARD = re.compile(r"--?std=\w+\+\+")


@dataclass(frozen=True)
class CompileRecipe:
    tools: Toolset
    code: SourceSet

    def object_of(self, source: Path) -> Path:
        # Projects reuse file names in different folders.
        mark = digest_of(self.tools.operand(source))[:8]
        return self.code.objects_dir / f"{source.stem[:80]}-{mark}.o"

    def depfile_of(self, source: Path) -> Path:
        return self.object_of(source).with_suffix(".d")

    def command(self, source: Path, header_flags: tuple[str, ...] = ()) -> Command:
        """Return the command that makes a source's object, and says what it read."""
        output_flags = self._output_flags(source, self.object_of(source), self.depfile_of(source))
        return self.bare_command(source, [*header_flags, *output_flags])

    def trial_command(self, source: Path, output: Path) -> Command:
        """Return the command that makes the same object in another place."""
        return self.bare_command(source, self._output_flags(source, output, None))

    def preprocess_command(
        self, source: Path, output: Path, depfile: Path | None = None
    ) -> Command:
        """Return the command that writes the text which `command` would compile."""
        return self.bare_command(source, self._output_flags(source, output, depfile), action="-E")

    def bare_command(self, source: Path, arguments: list[str], action: str = "-c") -> Command:
        """Return a command that compiles a source, with its flags and only these arguments."""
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
        """The flags for a C++ source. Those for C and for CUDA are made from them."""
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
        if tools.cuda:  # Host files need these too, or they would not register the kernels.
            words += ["-DGOOGLE_CUDA=1", f"-I{tools.cuda.toolkit.include_dir}"]
        tree = self.code.scope.tree
        if tree and self.code.in_tree(tree).sources:
            # An op in the tree names its own headers from the root. The wheel's come first.
            words.append(f"-I{tools.operand(tree)}")
        words += tools.path_maps
        words += [f"-D{tools.fill(macro)}" for macro in table.defines]
        words += map(tools.fill, [*tools.config.build.copts, *table.copts])
        return [*words, *tools.layout.profile.compiler_flags]

    @property
    def all_flags(self) -> list[str]:
        """The flags of any of its compiles, for finding the files that they name."""
        return [*self.cxx_flags, *map(self.tools.fill, self.code.table.nvcc_flags)]

    def nvcc_flags(self, cuda: Cuda) -> list[str]:
        own = map(self.tools.fill, self.code.table.nvcc_flags)
        return [*nvcc.flags(self.cxx_flags, self._host_compiler, self._capabilities(cuda)), *own]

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
        """Return where headers are looked for."""
        tools = self.tools
        built_in = tools.identity.toolchain.include_dirs
        return includes.search_path(self.all_flags, built_in, tools.layout.root, tools.world)

    def compilation(self, source: Path) -> Compilation:
        """Describe a source's compile, for finding its precompiled header."""
        tools = self.tools
        return Compilation(
            library=self.code.label,
            source=tools.operand(source),
            setup=PchSetup(
                compiler=tools.command([]),
                flags=self.cxx_flags,
                is_clang=tools.identity.toolchain.is_clang,
                settings=tools.key([], self.cxx_flags).settings,
                named_files=tools.named_files(self.cxx_flags),
                search_path=self.search_path(),
                keyed_prefixes=(tools.tensorflow_prefix,),
            ),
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
        """Return the configured compute capabilities, or else the wheel's that nvcc has."""
        if configured := self.tools.config.cuda.compute_capabilities:
            return configured
        of_wheel = self.tools.tensorflow.facts.cuda_capabilities
        return [name for name in of_wheel if nvcc.architecture(name) in cuda.nvcc.architectures]
