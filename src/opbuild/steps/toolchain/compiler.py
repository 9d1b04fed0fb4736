"""`compiler` and `bazel-cc`: the compilers for `sources` ops and for Bazel."""

import os
from abc import abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from opbuild.engine.context import Context
from opbuild.engine.digests import digest_of
from opbuild.engine.key import Key
from opbuild.engine.node import Discovered, Outcome
from opbuild.engine.process import Run
from opbuild.engine.world import World
from opbuild.steps.toolchain.tool import Tool
from opbuild.tf.tree import SourceTree
from opbuild.tools.cxx.compiler import VARIABLES, Compiler, Toolchain, inspect
from opbuild.tools.programs import find_program

_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")


@dataclass(frozen=True)
class Identified:
    """A compiler's identity."""

    toolchain: Toolchain
    digest: str
    """Of the programs' contents, so a compiler that is replaced in place has another.

    Locks hold it, so the way that it is made must not change.
    """
    linker_digest: str
    """Of the fast linker, if there is one."""

    def __str__(self) -> str:
        return self.toolchain.version


class CompilerStep(Tool[Identified]):
    result_type = Identified
    shareable = True
    lock_name: ClassVar[str]

    @abstractmethod
    def compiler(self, world: World) -> Compiler:
        """Return the compiler that the config and the environment choose now."""

    def key(self, context: Context) -> Key:
        world = context.world
        compiler = self.compiler(world)
        key = Key()
        key.add(
            "compiler",
            " ".join([Path(compiler.argv[0]).name, *compiler.argv[1:]]),
            label="the compiler",
        )
        key.add_variables(world.variables(VARIABLES))
        key.add_files(world.files(compiler.programs(world)))
        key.add_files(world.files(compiler.fast_linkers(world).values()))
        return key

    def drift(self, context: Context, result: Identified) -> str | None:
        compiler = self.compiler(context.world)
        for name, path in result.toolchain.programs.items():
            if compiler.locate(name, context.world) != path:
                return f"{name} is no longer {path}"
        return None

    def identify(self, world: World, run: Run) -> Outcome[Identified]:
        compiler = self.compiler(world)
        toolchain = inspect(compiler, world, run)
        helpers = list(toolchain.programs.values())
        contents = sorted(set(world.files([*compiler.programs(world), *helpers]).digests.values()))
        digest = digest_of([toolchain.version, toolchain.target, compiler.argv[1:], contents])
        linker_digest = ""
        if toolchain.fast_linker:
            linker_digest = world.digest(compiler.fast_linkers(world)[toolchain.fast_linker])
        return Outcome(Identified(toolchain, digest, linker_digest), Discovered(helpers))

    def lock_entries(self, result: Identified) -> dict[str, str]:
        return {
            self.lock_name: result.toolchain.version,
            f"{self.lock_name}-digest": result.digest,
            f"{self.lock_name}-linker": result.toolchain.linker_version,
        }


class OpCompilerStep(CompilerStep):
    """The compiler for `sources` ops."""

    lock_name = "compiler"

    def __init__(self, configured: str | None) -> None:
        super().__init__("compiler")
        self._configured = configured

    def compiler(self, world: World) -> Compiler:
        text = self._configured or world.variable("CXX") or "c++"
        return Compiler.find(text, world, "build.compiler")


class BazelCompilerStep(CompilerStep):
    """The compiler that Bazel uses. Bazel itself does not notice when that is replaced."""

    lock_name = "bazel-cc"

    def __init__(self, configured: str | None, tree: SourceTree | None) -> None:
        super().__init__("bazel-cc")
        self._configured = configured
        self._tree = tree

    def compiler(self, world: World) -> Compiler:
        found = Compiler.find(self._configured or self._default(world), world, "bazel.cc")
        # PATH is fixed, since a change of it would make Bazel run its actions again.
        folders = dict.fromkeys([str(Path(found.argv[0]).parent), *_SYSTEM_PATH])
        return replace(found, path=os.pathsep.join(folders))

    def _default(self, world: World) -> str:
        if self._tree and find_program(self._tree.default_compiler, world):
            return self._tree.default_compiler
        return "gcc"
