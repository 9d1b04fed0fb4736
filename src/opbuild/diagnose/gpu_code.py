"""Decides whether this machine's GPUs can run the GPU code in a library."""

from collections.abc import Collection, Mapping

from opbuild.model import Code, Finding, listing
from opbuild.model.facts import GpuCode


def runs_on(code: GpuCode, gpu: int) -> bool:
    """Return whether a GPU with a compute capability, such as 86, can run the code."""
    if code.suffix == "a":
        return gpu == code.capability
    if code.is_ptx and not code.suffix:  # The driver compiles PTX for any later GPU.
        return gpu >= code.capability
    return gpu >= code.capability and gpu // 10 == code.capability // 10


def unserved_gpus(built: Collection[GpuCode], gpus: Mapping[str, int]) -> dict[str, int]:
    """Return the GPUs that can run none of the code."""
    return {name: gpu for name, gpu in gpus.items() if not any(runs_on(c, gpu) for c in built)}


def no_kernel_image(
    built: Collection[GpuCode],
    model: str,
    gpu: int,
    nvcc_architectures: Collection[str],
    *,
    has_own_workspace: bool,
) -> Finding:
    """Return the warning for a GPU that cannot run a library.

    `nvcc_architectures` are those that the library's compiler supports, or empty if unknown.
    """
    message = (
        f"This machine's {model} has compute capability {_dotted(gpu)}, but the library has GPU "
        f"code only for {listing(map(str, sorted(built)), most=12)}. "
        'On this GPU its kernels fail with "no kernel image is available".'
    )
    # If nvcc is older than the GPU, the GPU can still run PTX for nvcc's latest architecture.
    supported = [int(name) for name in nvcc_architectures if name.isdigit()] or [gpu]
    value = _dotted(max((number for number in supported if number <= gpu), default=gpu))
    fix = f'Add "{value}" to cuda.compute_capabilities.'
    if has_own_workspace:
        fix = (
            f"Add {value} to the GPU architectures in your workspace's CUDA rules. "
            "cuda.compute_capabilities does not apply to your own workspace."
        )
    elif gpu < min(supported):
        fix = f"Set cuda.path to an older toolkit that supports this GPU. {fix}"
    return Finding(Code.CUDA_MISMATCH, message, fix).as_warning()


def _dotted(capability: int) -> str:
    return f"{capability // 10}.{capability % 10}"
