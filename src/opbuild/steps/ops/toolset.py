"""The compilers, the TensorFlow and the include folders that `sources` ops are built with."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from opbuild.config.schema import Config
from opbuild.diagnose.install import toolkit_mismatch
from opbuild.engine.api import Command, Context, Job, Key, Node, Outcome, Step, World
from opbuild.model import Failure
from opbuild.project import placeholders
from opbuild.project.layout import Layout
from opbuild.project.sources import SourceSet
from opbuild.steps.tensorflow.inspection import InstalledTensorFlow, TensorFlowStep
from opbuild.steps.toolchain.compiler import CompilerIdentity, OpCompilerStep
from opbuild.steps.toolchain.op_tools import LocalGpusStep, Nvcc, NvccStep, PkgConfigStep
from opbuild.tf import versions
from opbuild.tf.installed import CondaPrefix
from opbuild.tools import machine
from opbuild.tools.cxx import compiler, flags
from opbuild.tools.cxx.compiler import Compiler
from opbuild.tools.cxx.nvcc import Toolkit
from opbuild.tools.cxx.pkg_config import PackageFlags

# Only these flags are known not to put their folder's path into the output file.
_SEARCH_FLAG = re.compile(r"(-Xcompiler='?)?(-I|-L|-ffile-prefix-map=)")


@dataclass(frozen=True)
class Cuda:
    toolkit: Toolkit
    nvcc: Nvcc
    only_for: tuple[int, ...] | None
    """In the edit loop, the compute capabilities of this machine's GPUs. Otherwise None."""


@dataclass(frozen=True)
class Toolset:
    """The tools that build `sources` ops. They run in the project folder, with relative paths."""

    config: Config
    layout: Layout
    world: World
    tensorflow: InstalledTensorFlow
    compiler: Compiler
    identity: CompilerIdentity
    cuda: Cuda | None
    packages: Mapping[str, PackageFlags]

    @cached_property
    def tensorflow_prefix(self) -> str:
        """The path prefix of TensorFlow's files. One digest of TensorFlow covers all of them."""
        return f"{self.tensorflow.facts.folder}/"

    @cached_property
    def foreign_prefixes(self) -> tuple[str, ...]:
        """The path prefixes of TensorFlow's, the system's, CUDA's and conda's headers."""
        folders = [self.tensorflow.facts.folder, self.layout.shims_dir]
        folders += self.identity.toolchain.include_dirs
        if self.cuda:
            folders.append(self.cuda.toolkit.home)
        if self.conda:
            folders.append(self.conda.include_dir)
        return tuple(f"{folder}/" for folder in folders)

    @cached_property
    def conda(self) -> CondaPrefix | None:
        return CondaPrefix.of(self.tensorflow.facts, self.world)

    @cached_property
    def shims(self) -> dict[str, Path]:
        """Maps each include folder that TensorFlow's wheel lacks to the folder that replaces it."""
        cuda_include_dir = self.cuda.toolkit.include_dir if self.cuda else None
        return versions.include_shims(self.tensorflow.facts, cuda_include_dir)

    @property
    def path_maps(self) -> list[str]:
        """The flags that keep local absolute paths out of the object files."""
        if not self.identity.toolchain.maps_paths:
            return []
        return [f"-ffile-prefix-map={real}={alias}" for real, alias in reversed(self._aliases)]

    def require_matching_toolkit(self) -> None:
        """Raise if nvcc's major version differs from that of the CUDA that TensorFlow uses."""
        if not self.cuda:
            return
        wheel_cuda = self.tensorflow.facts.cuda_version
        is_allowed = self.config.cuda.allow_mismatch
        if mismatch := toolkit_mismatch(self.cuda.nvcc.version, wheel_cuda, is_allowed):
            raise Failure(mismatch)

    def command(self, arguments: Sequence[str | Path]) -> Command:
        return self.compiler.command(arguments, self.layout.root)

    def operand(self, path: Path) -> str:
        """Return a path for a command line, spelled so that it cannot be mistaken for an option."""
        name = self.world.name(path)
        if name.startswith(("-", "@")):
            return f"./{name}"
        return name

    def fill(self, text: str) -> str:
        """Return text from the config, with its placeholders filled in."""
        cuda_home = self.cuda.toolkit.home if self.cuda else None
        known = placeholders.values(self.tensorflow.facts, cuda_home, self.layout.generated)
        return placeholders.fill(text, known)

    def package_flags(self, code: SourceSet) -> list[PackageFlags]:
        """Return the flags of the pkg-config packages that `code` and its helpers use."""
        packages = dict.fromkeys(code.inherited("pkg_config"))
        return [self.packages.get(package, PackageFlags()) for package in packages]

    def folder(self, text: str) -> str:
        """Return a folder from the config, with placeholders filled in, for a command line."""
        return self.operand(self.layout.path(self.fill(text)))

    def key(self, commands: Sequence[Command], command_flags: Sequence[str]) -> Key:
        """Return a cache key for the commands and tools. The caller adds the input files."""
        key = Key()
        key.add("cxx11_abi", self.config.build.cxx11_abi)
        key.add("build.cpu", self.identity.cpu_name)
        key.add("native", self.identity.cpu_expansion, label="what native means on this CPU")
        key.add("tensorflow", self.tensorflow.digest, label="the installed TensorFlow")
        key.add("compiler", self.identity.digest, label="the compiler")
        if self.cuda:
            key.add("nvcc", self.cuda.nvcc.digest)
        if any("=native" in word for word in flags.flatten(command_flags, self.world)):
            key.add("processor", machine.cpu_digest(), label="the processor")
        key.add_variables(self.world.variables(compiler.VARIABLES))
        key.add_files(self.world.files(self.named_files(command_flags)))
        for command in commands:
            key.add_command(command, self.portable)
        return key

    def named_files(self, words: Sequence[str]) -> list[Path]:
        subject = ("named files", tuple(words))
        return self.world.remember(subject, lambda: flags.named_files(words, self.world))

    def portable(self, word: str) -> str:
        """Replace local folders in a search flag with aliases, so keys match across checkouts."""
        if _SEARCH_FLAG.match(word):  # Any other path may affect the output, so it must stay.
            for real, alias in self._aliases:
                word = re.sub(f"{re.escape(real)}(?=[/=]|$)", alias, word)
        return word

    @cached_property
    def _aliases(self) -> list[tuple[str, str]]:
        """The local folders that must not appear in objects or keys, each with its alias."""
        return [
            (str(self.tensorflow.facts.folder), "site-packages/tensorflow"),
            (str(self.layout.root), "."),
        ]


@dataclass(frozen=True)
class ToolsetSteps:
    """The steps whose results make up a `Toolset`."""

    config: Config
    layout: Layout
    tensorflow: TensorFlowStep
    compiler: OpCompilerStep
    nvcc: NvccStep | None
    packages: Mapping[str, PkgConfigStep]
    """The steps of all pkg-config packages. A build depends only on those that it uses."""
    is_edit_loop: bool
    gpus: LocalGpusStep | None
    """None outside the edit loop, and if the machine has no GPU."""

    @property
    def all(self) -> list[Node[Any] | None]:
        return [self.tensorflow, self.compiler, self.nvcc, self.gpus]

    def toolset(self, context: Context) -> Toolset:
        world = context.world
        cuda = None
        if self.nvcc:
            gpus = tuple(context.result(self.gpus).values()) if self.gpus else ()
            only_for = gpus if self.is_edit_loop else None
            cuda = Cuda(self.nvcc.toolkit(world), context.result(self.nvcc), only_for)
        packages = {}
        for package, step in self.packages.items():
            if known := context.outcome(step) or context.last_outcome(step):
                packages[package] = known.result
        return Toolset(
            self.config,
            self.layout,
            world,
            context.result(self.tensorflow),
            self.compiler.compiler(world),
            context.result(self.compiler),
            cuda,
            packages,
        )


class ShimsStep(Step[None]):
    """Symlinks missing include folders in opbuild's state folder, leaving site-packages as is."""

    is_bookkeeping = True

    def __init__(self, tool_steps: ToolsetSteps) -> None:
        super().__init__("shims", tool_steps.all)
        self._tool_steps = tool_steps
        self._folder = tool_steps.layout.shims_dir

    def key(self, context: Context) -> Key:
        key = Key()
        for name, folder in self._tool_steps.toolset(context).shims.items():
            key.add(name, folder)
        return key

    def drift(self, context: Context, result: None) -> str | None:
        world = context.world
        for name, folder in self._tool_steps.toolset(context).shims.items():
            if world.resolve(self._folder / name) != world.resolve(folder):
                return f"the symlink for {name} is gone"
        return None

    def run(self, job: Job) -> Outcome[None]:
        job.gate.remove(self._folder)
        for name, folder in self._tool_steps.toolset(job).shims.items():
            job.gate.link(self._folder / name, folder)
        return Outcome(None)
