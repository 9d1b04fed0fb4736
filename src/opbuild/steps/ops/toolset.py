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
from opbuild.steps.tensorflow.inspection import Inspected, TensorFlowStep
from opbuild.steps.toolchain.compiler import Identified, OpCompilerStep
from opbuild.steps.toolchain.op_tools import Nvcc, NvccStep, PkgConfigStep
from opbuild.tf import versions
from opbuild.tf.installed import CondaPrefix
from opbuild.tools import machine
from opbuild.tools.cxx import compiler, flags
from opbuild.tools.cxx.compiler import Compiler
from opbuild.tools.cxx.nvcc import Toolkit
from opbuild.tools.cxx.pkg_config import PackageFlags

# Only in these flags is a folder's name known not to reach the output.
_SEARCH_FLAG = re.compile(r"(-Xcompiler='?)?(-I|-L|-ffile-prefix-map=)")


@dataclass(frozen=True)
class Cuda:
    toolkit: Toolkit
    nvcc: Nvcc


@dataclass(frozen=True)
class Toolset:
    """The tools for `sources`. They run in the project's folder, and paths start from there."""

    config: Config
    layout: Layout
    world: World
    tensorflow: Inspected
    compiler: Compiler
    identity: Identified
    cuda: Cuda | None
    packages: Mapping[str, PackageFlags]

    @cached_property
    def tensorflow_prefix(self) -> str:
        """How the paths of TensorFlow's files begin. Its digest stands for all of them."""
        return f"{self.tensorflow.facts.folder}/"

    @cached_property
    def foreign_prefixes(self) -> tuple[str, ...]:
        """How the paths of the headers that are not the user's begin."""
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
        """The include folders that the wheel lacks, each with the folder that stands for it."""
        cuda_include_dir = self.cuda.toolkit.include_dir if self.cuda else None
        return versions.include_shims(self.tensorflow.facts, cuda_include_dir)

    @property
    def path_maps(self) -> list[str]:
        """The flags that keep this machine's folders out of the objects."""
        if not self.identity.toolchain.maps_paths:
            return []
        return [f"-ffile-prefix-map={real}={alias}" for real, alias in reversed(self._aliases)]

    def require_matching_toolkit(self) -> None:
        """Raise if nvcc is of another major version than TensorFlow's CUDA."""
        if not self.cuda:
            return
        of_wheel = self.tensorflow.facts.cuda_version
        is_allowed = self.config.cuda.allow_mismatch
        if mismatch := toolkit_mismatch(self.cuda.nvcc.version, of_wheel, is_allowed):
            raise Failure(mismatch)

    def command(self, arguments: Sequence[str | Path]) -> Command:
        return self.compiler.command(arguments, self.layout.root)

    def operand(self, path: Path) -> str:
        """Return a file's name in a form that no compiler can take for an option."""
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
        """Return pkg-config's answers for some sources and their helpers."""
        packages = dict.fromkeys(code.inherited("pkg_config"))
        return [self.packages.get(package, PackageFlags()) for package in packages]

    def folder(self, text: str) -> str:
        """Return a folder from the config as an operand."""
        return self.operand(self.layout.path(self.fill(text)))

    def key(self, commands: Sequence[Command], their_flags: Sequence[str]) -> Key:
        """Return the key of some commands. The caller adds the sources or the objects."""
        key = Key()
        key.add("cxx11_abi", self.config.build.cxx11_abi)
        key.add("build.cpu", self.identity.cpu_name)
        key.add("native", self.identity.cpu_expansion, label="the meaning of native")
        key.add("tensorflow", self.tensorflow.digest, label="the installed TensorFlow")
        key.add("compiler", self.identity.digest, label="the compiler")
        if self.cuda:
            key.add("nvcc", self.cuda.nvcc.digest)
        if any("=native" in word for word in flags.flatten(their_flags, self.world)):
            key.add("processor", machine.cpu_digest(), label="the processor")
        key.add_variables(self.world.variables(compiler.VARIABLES))
        key.add_files(self.world.files(self.named_files(their_flags)))
        for command in commands:
            key.add_command(command, self.portable)
        return key

    def named_files(self, words: Sequence[str]) -> list[Path]:
        subject = ("named files", tuple(words))
        return self.world.remember(subject, lambda: flags.named_files(words, self.world))

    def portable(self, word: str) -> str:
        """Spell a word as it would be in any folder. A path that may reach the output stays."""
        if _SEARCH_FLAG.match(word):
            for real, alias in self._aliases:
                word = re.sub(f"{re.escape(real)}(?=[/=]|$)", alias, word)
        return word

    @cached_property
    def _aliases(self) -> list[tuple[str, str]]:
        """The folders whose real names must not reach the objects or their keys."""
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
    """A step needs only those of its own table."""

    @property
    def all(self) -> list[Node[Any] | None]:
        return [self.tensorflow, self.compiler, self.nvcc]

    def toolset(self, context: Context) -> Toolset:
        world = context.world
        cuda = None
        if self.nvcc:
            cuda = Cuda(self.nvcc.toolkit(world), context.result(self.nvcc))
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
    """Makes the links in opbuild's own folder, so that site-packages is never edited."""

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
                return f"the link for {name} is gone"
        return None

    def run(self, job: Job) -> Outcome[None]:
        job.gate.remove(self._folder)
        for name, folder in self._tool_steps.toolset(job).shims.items():
            job.gate.link(self._folder / name, folder)
        return Outcome(None)
