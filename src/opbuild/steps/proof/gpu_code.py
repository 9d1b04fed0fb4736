"""`gpu-code:NAME`: warn if a GPU of this machine cannot run a library's GPU code."""

from typing import Any

from opbuild.diagnose.gpu_code import no_kernel_image, unserved_gpus
from opbuild.engine.api import Context, Job, Key, Node, Outcome, Step
from opbuild.project.library import LoadableLibrary, SourcesLibrary, TargetLibrary
from opbuild.steps.toolchain.op_tools import LocalGpusStep, NvccStep
from opbuild.tools import gpu
from opbuild.tools.cxx import fatbin


class GpuCodeStep(Step[None]):
    """Reads the library and not the config, because flags and linked objects add GPU code too."""

    is_bookkeeping = True
    is_per_profile = True

    def __init__(
        self, library: LoadableLibrary, build: Node[Any], nvcc: NvccStep, gpus: LocalGpusStep
    ) -> None:
        self._nvcc = nvcc if isinstance(library, SourcesLibrary) else None
        super().__init__(f"gpu-code:{library.name}", [build, self._nvcc, gpus], library.name)
        self._gpus = gpus
        self._path = library.path
        self._has_own_workspace = isinstance(library, TargetLibrary) and library.has_own_workspace

    def key(self, context: Context) -> Key:
        world = context.world
        key = Key()
        key.add("gpu", context.result(self._gpus), label="the GPU")
        key.add("nvcc", ", ".join(self._architectures(context)), label="nvcc's architectures")
        key.add("workspace", self._has_own_workspace, label="whether it has its own workspace")
        key.add_variables(world.variables(gpu.VISIBLE_DEVICES))
        key.add_files(world.files([self._path]))
        return key

    def run(self, job: Job) -> Outcome[None]:
        built, gpus = fatbin.gpu_code(self._path), job.result(self._gpus)
        if not built:
            return Outcome(None)
        unserved = unserved_gpus(built, gpus)
        # CUDA and nvidia-smi number the GPUs differently, so the chosen GPUs may be the good ones.
        if job.world.variable(gpu.VISIBLE_DEVICES) and unserved != gpus:
            return Outcome(None)
        known, is_own = self._architectures(job), self._has_own_workspace
        findings = [
            no_kernel_image(built, model, capability, known, has_own_workspace=is_own)
            for model, capability in unserved.items()
        ]
        return Outcome(None, findings=findings)

    def _architectures(self, context: Context) -> tuple[str, ...]:
        return context.result(self._nvcc).architectures if self._nvcc else ()
