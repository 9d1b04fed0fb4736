"""`compiler`: identify the compiler for `sources` ops. `bazel-cc` shares the base class."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, TypeVar

from opbuild.diagnose.compiler import unknown_cpu, unsupported_cpu
from opbuild.engine.api import Context, Discovered, Key, Outcome, Run, World, digest_of
from opbuild.model import Failure
from opbuild.steps.toolchain.source import SourceStep
from opbuild.steps.toolchain.tool import Tool
from opbuild.tools import machine
from opbuild.tools.cxx import cpu
from opbuild.tools.cxx.compiler import VARIABLES, Compiler, Toolchain, inspect
from opbuild.tools.cxx.cpu import CpuLevel


@dataclass(frozen=True)
class CompilerIdentity:
    toolchain: Toolchain
    digest: str
    """The digest of the compiler's programs, which changes if they are replaced in place.

    Lock files contain this digest, so the way it is computed must not change.
    """
    linker_digest: str
    """The digest of the fast linker, or "" if no fast linker was found."""
    cpu: CpuLevel | None = None
    """The instruction sets and flags that build.cpu selects with this compiler."""

    @property
    def cpu_name(self) -> str | None:
        return self.cpu.name if self.cpu else None

    @property
    def cpu_expansion(self) -> str | None:
        return self.cpu.expansion if self.cpu else None

    @property
    def cpu_flags(self) -> tuple[str, ...]:
        return self.cpu.flags if self.cpu else ()

    def __str__(self) -> str:
        return self.toolchain.version


Identity = TypeVar("Identity", bound=CompilerIdentity)


class CompilerStep(Tool[Identity]):
    """Base class of the steps that identify the ops' compiler and Bazel's compiler."""

    shareable = True
    lock_name: ClassVar[str]

    def __init__(self, name: str, march: str | None, source: SourceStep | None = None) -> None:
        super().__init__(name, [source])
        self._march = march

    def lock_entries(self, result: Identity) -> dict[str, str]:
        return {
            self.lock_name: result.toolchain.version,
            f"{self.lock_name}-digest": result.digest,
            f"{self.lock_name}-linker": result.toolchain.linker_version,
        }

    def _key_of(self, compilers: Sequence[Compiler], world: World) -> Key:
        called = [" ".join([Path(found.argv[0]).name, *found.argv[1:]]) for found in compilers]
        key = Key()
        key.add("compiler", ", ".join(called), label="the compiler")
        if self._march:
            key.add("build.cpu", self._march)
            key.add("processor", machine.cpu_digest(), label="the processor")
        key.add_variables(world.variables(VARIABLES))
        for compiler in compilers:
            key.add_files(world.files(compiler.programs(world)))
            key.add_files(world.files(compiler.fast_linkers(world).values()))
        return key

    def _moved_helper(
        self, compiler: Compiler, result: CompilerIdentity, world: World
    ) -> str | None:
        """Return a message if a helper program of the compiler is now found at another path."""
        for name, path in result.toolchain.programs.items():
            if compiler.locate(name, world) != path:
                return f"{name} is no longer {path}"
        return None

    def _identify(
        self, compiler: Compiler, toolchain: Toolchain, world: World, run: Run
    ) -> Outcome[CompilerIdentity]:
        helpers = list(toolchain.programs.values())
        contents = sorted(set(world.files([*compiler.programs(world), *helpers]).digests.values()))
        digest = digest_of([toolchain.version, toolchain.target, compiler.argv[1:], contents])
        linker_digest = ""
        if toolchain.fast_linker:
            linker_digest = world.digest(compiler.fast_linkers(world)[toolchain.fast_linker])
        return Outcome(
            CompilerIdentity(toolchain, digest, linker_digest, self._cpu(compiler, run)),
            Discovered(helpers),
        )

    def _cpu(self, compiler: Compiler, run: Run) -> CpuLevel | None:
        if not self._march:
            return None
        try:
            level = cpu.resolve(self._march, compiler, run)
        except cpu.UnknownCpuError as error:
            raise Failure(unknown_cpu(self._march, compiler.argv[0], str(error))) from error
        if level.missing:
            raise Failure(unsupported_cpu(level))
        return level


class OpCompilerStep(CompilerStep[CompilerIdentity]):
    """The compiler for `sources` ops."""

    result_type = CompilerIdentity
    lock_name = "compiler"

    def __init__(self, configured: str | None, march: str | None) -> None:
        super().__init__("compiler", march)
        self._configured = configured

    def compiler(self, world: World) -> Compiler:
        """Return the compiler named by build.compiler, or else by $CXX, or else `c++`."""
        text = self._configured or world.variable("CXX") or "c++"
        return Compiler.find(text, world, "build.compiler")

    def key(self, context: Context) -> Key:
        return self._key_of([self.compiler(context.world)], context.world)

    def drift(self, context: Context, result: CompilerIdentity) -> str | None:
        return self._moved_helper(self.compiler(context.world), result, context.world)

    def identify(self, world: World, run: Run) -> Outcome[CompilerIdentity]:
        compiler = self.compiler(world)
        return self._identify(compiler, inspect(compiler, world, run), world, run)
