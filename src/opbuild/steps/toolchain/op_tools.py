"""Steps that find what an op needs besides a compiler: nvcc, GPUs, pkg-config and a sanitizer."""

from dataclasses import dataclass
from pathlib import Path

from opbuild.engine.api import Context, Discovered, Job, Key, Outcome, Run, Step, World, digest_of
from opbuild.model import Code, Failure
from opbuild.steps.toolchain.bazel_compiler import BazelCompilerStep
from opbuild.steps.toolchain.compiler import OpCompilerStep
from opbuild.steps.toolchain.tool import QueryStep, Tool
from opbuild.tools import gpu
from opbuild.tools.cxx import nvcc, sanitizers
from opbuild.tools.cxx.compiler import Compiler, inspect
from opbuild.tools.cxx.nvcc import Toolkit
from opbuild.tools.cxx.pkg_config import VARIABLES, PackageFlags, PkgConfig


@dataclass(frozen=True)
class Nvcc:
    """A CUDA toolkit's identity."""

    version: str
    architectures: tuple[str, ...]
    digest: str
    """Lock files contain this digest, so the way it is computed must not change."""

    def __str__(self) -> str:
        return f"CUDA {self.version}"


class NvccStep(Tool[Nvcc]):
    result_type = Nvcc
    shareable = True

    def __init__(self, configured: Path | None) -> None:
        super().__init__("nvcc")
        self._configured = configured

    def toolkit(self, world: World) -> Toolkit:
        return Toolkit.find(self._configured, world)

    def key(self, context: Context) -> Key:
        world = context.world
        key = Key()
        key.add_variables(world.variables(nvcc.VARIABLES))
        key.add_files(world.files(self.toolkit(world).programs))
        return key

    def identify(self, world: World, run: Run) -> Outcome[Nvcc]:
        toolkit = self.toolkit(world)
        version = nvcc.read_version(toolkit, run)
        contents = sorted(world.files(toolkit.programs).digests.values())
        digest = digest_of([version, world.variables(nvcc.VARIABLES), contents])
        return Outcome(Nvcc(version, nvcc.read_architectures(toolkit, run), digest))

    def lock_entries(self, result: Nvcc) -> dict[str, str]:
        return {"cuda": result.version, "cuda-digest": result.digest}


class LocalGpusStep(QueryStep[dict[str, int]]):
    """Maps the model of each of this machine's GPUs to its compute capability, such as 86."""

    result_type = dict[str, int]

    def __init__(self) -> None:
        super().__init__("gpus")

    def key(self, context: Context) -> Key:
        world = context.world
        key = Key()
        key.add("gpu", gpu.gpu_description(world), label="the GPU")
        key.add_variables(world.variables(gpu.VISIBLE_DEVICES))
        key.add_files(world.files(filter(None, [world.which("nvidia-smi")])))
        return key

    def identify(self, world: World, run: Run) -> Outcome[dict[str, int]]:
        nvidia_smi = world.which("nvidia-smi")
        if not nvidia_smi or world.variable(gpu.VISIBLE_DEVICES) in ("", "-1"):
            return Outcome({})
        return Outcome(gpu.compute_capabilities(nvidia_smi, run))


class PkgConfigStep(QueryStep[PackageFlags]):
    """Caches a package's flags, so that later runs do not start pkg-config."""

    result_type = PackageFlags

    def __init__(self, package: str) -> None:
        super().__init__(f"pkg-config:{package}")
        self._package = package

    def key(self, context: Context) -> Key:
        world = context.world
        key = Key()
        key.add_variables(world.variables(VARIABLES))
        key.add_files(world.files([PkgConfig.find(world).program]))
        return key

    def identify(self, world: World, run: Run) -> Outcome[PackageFlags]:
        """Return the flags. A package may require any other, so every .pc file is an input."""
        tool = PkgConfig.find(world)
        flags = tool.flags(self._package, run)
        read: list[str] = []
        for folder in tool.search_path(run):
            read += [f"{folder}/", *map(str, world.glob("*.pc", folder))]
        return Outcome(flags, Discovered(read))


class SanitizerStep(Step[Path]):
    """Finds the compiler's AddressSanitizer runtime, which Python must load before the op."""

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
        else:  # Only Bazel can run the tree's clang. gcc's runtime has the same interface.
            compiler = Compiler.find("gcc", job.world, "bazel.cc")
            toolchain = inspect(compiler, job.world, job.run)
        runtime = sanitizers.address_runtime(compiler, toolchain, job.run)
        if not runtime:
            package = "libasan, in the same version as gcc"
            if toolchain.is_clang:
                package = f"libclang-rt-{toolchain.major}-dev on Debian, compiler-rt in conda"
            message = f"{compiler.argv[0]} has no AddressSanitizer runtime."
            raise Failure.of(Code.TOOL_MISSING, message, f"Install the runtime: {package}.")
        return Outcome(runtime, Discovered([runtime]))
