"""`compiler` and `bazel-cc`: the compilers for `sources` ops and for Bazel."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from opbuild.engine.context import Context
from opbuild.engine.digests import digest_of
from opbuild.engine.key import Key
from opbuild.engine.node import Discovered, Outcome
from opbuild.engine.process import Run
from opbuild.steps.project import Project
from opbuild.steps.toolchain.tool import Tool
from opbuild.tools.cxx import compiler
from opbuild.tools.cxx.compiler import Compiler, Toolchain
from opbuild.tools.programs import find_program

_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")


@dataclass(frozen=True)
class Identified:
    toolchain: Toolchain
    digest: str
    """Of the programs' contents, so a compiler that is replaced in place has another."""
    linker_digest: str

    def __str__(self) -> str:
        return self.toolchain.version


class CompilerStep(Tool[Identified]):
    """The compiler for `sources` ops."""

    result_type = Identified
    shareable = True

    def __init__(self, project: Project, name: str = "compiler") -> None:
        super().__init__(name)
        self._project = project

    @cached_property
    def compiler(self) -> Compiler:
        text = self._project.config.build.compiler or os.environ.get("CXX") or "c++"
        return Compiler.find(text, self._project.root, "build.compiler")

    def key(self, context: Context) -> Key:
        programs = self.compiler.programs()
        settings = {
            "the compiler": " ".join([Path(self.compiler.argv[0]).name, *self.compiler.argv[1:]])
        }
        settings |= compiler.influential_environment()
        return Key(
            settings,
            self._project.world.files([*programs.values(), *self.compiler.fast_linkers().values()]),
        )

    def drift(self, context: Context, result: Identified) -> str | None:
        for name, path in result.toolchain.programs.items():
            if self.compiler.locate(name) != path:
                return f"{name} is no longer {path}"
        return None

    def locked(self, result: Identified) -> dict[str, str]:
        return {
            self.name: result.toolchain.version,
            f"{self.name}-digest": result.digest,
            f"{self.name}-linker": result.toolchain.linker_version,
        }

    def identify(self, run: Run) -> Outcome[Identified]:
        toolchain = compiler.inspect(self.compiler, run)
        programs = [*self.compiler.programs().values(), *toolchain.programs.values()]
        contents = sorted(set(self._project.world.files(programs).digests.values()))
        digest = digest_of([toolchain.version, toolchain.target, self.compiler.argv[1:], contents])
        linker = self.compiler.fast_linkers().get(toolchain.fast_linker or "")
        identified = Identified(
            toolchain, digest, self._project.world.digest(linker) if linker else ""
        )
        return Outcome(identified, Discovered(list(toolchain.programs.values())))


class BazelCompilerStep(CompilerStep):
    """The compiler that Bazel uses. Bazel itself does not notice when that is replaced."""

    def __init__(self, project: Project) -> None:
        super().__init__(project, "bazel-cc")

    @cached_property
    def compiler(self) -> Compiler:
        root, tree = self._project.root, self._project.tree
        preferred = tree.default_compiler if tree else "gcc"
        default = preferred if find_program(preferred, self._project.world) else "gcc"
        found = Compiler.find(self._project.config.bazel.cc or default, root, "bazel.cc")
        # Fixed, since a change of PATH would make Bazel run its actions again.
        folders = dict.fromkeys([str(Path(found.argv[0]).parent), *_SYSTEM_PATH])
        return replace(found, path=os.pathsep.join(folders))
