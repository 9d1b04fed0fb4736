"""`sanitizer:COMPILER`: finding the AddressSanitizer runtime that goes with a compiler."""

from pathlib import Path

from opbuild.engine.context import Context
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Discovered, Outcome
from opbuild.engine.step import Step
from opbuild.model.errors import Failure
from opbuild.model.findings import Code
from opbuild.steps.toolchain.bazel_compiler import BazelCompilerStep
from opbuild.steps.toolchain.compiler import OpCompilerStep
from opbuild.tools.cxx import sanitizers
from opbuild.tools.cxx.compiler import Compiler, inspect


class SanitizerStep(Step[Path]):
    result_type = Path
    is_bookkeeping = True

    def __init__(self, compiler: OpCompilerStep | BazelCompilerStep) -> None:
        super().__init__(f"sanitizer:{compiler.name}", [compiler])
        self._compiler = compiler

    def key(self, context: Context) -> Key:
        key = Key()
        key.add("compiler", context.outcomes[self._compiler].result.digest, label="the compiler")
        return key

    def run(self, job: Job) -> Outcome[Path]:
        step = self._compiler
        toolchain = job.outcomes[step].result.toolchain
        if isinstance(step, OpCompilerStep):
            compiler = step.compiler(job.world)
        elif program := step.program(job):
            compiler = Compiler((str(program),), step.search_path(job))
        else:  # The tree's own clang is only in Bazel's reach. gcc's runtime has its interface.
            compiler = Compiler.find("gcc", job.world, "bazel.cc")
            toolchain = inspect(compiler, job.world, job.run)
        runtime = sanitizers.address_runtime(compiler, toolchain, job.run)
        if not runtime:
            package = "libasan, of gcc's version"
            if toolchain.is_clang:
                package = f"libclang-rt-{toolchain.major}-dev on Debian, compiler-rt in conda"
            message = f"{compiler.argv[0]} has no AddressSanitizer runtime."
            raise Failure.of(Code.TOOL_MISSING, message, f"Install it: {package}.")
        return Outcome(runtime, Discovered([runtime]))
