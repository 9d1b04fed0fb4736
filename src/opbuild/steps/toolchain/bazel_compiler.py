"""`bazel-cc`: the compiler that Bazel uses."""

import os
from dataclasses import replace
from pathlib import Path

from opbuild.engine.world import World
from opbuild.steps.toolchain.compiler import CompilerStep
from opbuild.tf.tree import SourceTree
from opbuild.tools.cxx.compiler import Compiler
from opbuild.tools.programs import find_program

_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")


class BazelCompilerStep(CompilerStep):
    """The compiler that Bazel uses. Bazel itself does not notice when that is replaced."""

    lock_name = "bazel-cc"

    def __init__(self, configured: str | None, march: str | None, tree: SourceTree | None) -> None:
        super().__init__("bazel-cc", configured, march)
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
