"""Chooses the GPU architectures for the edit loop. nvcc parses a file once more for each one."""

from collections.abc import Collection, Sequence

from opbuild.diagnose.gpu_code import runs_on
from opbuild.tools.cxx import nvcc


def narrowed(capabilities: Sequence[str], gpus: Collection[int]) -> tuple[str, ...]:
    """Return fewer capabilities that are enough for these GPUs, or () if all are needed.

    Each GPU gets the code that it would run from a full build, so the edit loop tests what ships.
    """
    if not capabilities:
        return ()
    ordered = sorted(capabilities, key=nvcc.gpu_code)
    chosen = {capability for gpu in gpus for capability in _needed_by(gpu, ordered)}
    if not gpus:  # With the PTX of the oldest architecture, any later GPU can run the library.
        chosen = {f"compute_{nvcc.architecture(ordered[0])}"}
    if len(set(map(nvcc.architecture, chosen))) == len(set(map(nvcc.architecture, ordered))):
        return ()
    return tuple(sorted(chosen))


def _needed_by(gpu: int, ordered: Sequence[str]) -> Sequence[str]:
    """Return the capability that a GPU would use. The driver prefers machine code to PTX."""
    for is_ptx in (False, True):
        for capability in reversed(ordered):
            codes = [code for code in nvcc.gpu_code(capability) if code.is_ptx == is_ptx]
            if any(runs_on(code, gpu) for code in codes):
                return [capability]
    return ordered  # Nothing fits. The warning about that must describe a full build.
