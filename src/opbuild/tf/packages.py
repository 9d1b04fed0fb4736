"""How the two official pip packages of a release, `tensorflow` and `tensorflow-cpu`, differ."""

import platform
import re

from opbuild.tf import versions

# Both packages have the headers of tflite::shim. Up to 2.18 both export its code, in 2.19 only
# `tensorflow` does, and from 2.20 neither does.
_SHIM = re.compile(r"_Z(?:T[ISV])?NK?6tflite4shim")
_GPU_CODE = re.compile(
    r"_Z(?:T[ISV])?NK?(?:10tensorflow\d+(?:BaseGPUDevice|EigenGpuStreamDevice|GPUDevice)"
    r"|15stream_executor(?:3gpu|4cuda))"
)


def smallest() -> str:
    """Return the smallest package that has wheels for this machine.

    `tensorflow-cpu` exists only for x86-64. On Arm, `tensorflow` is itself a CPU build.
    """
    return "tensorflow-cpu" if platform.machine() == "x86_64" else "tensorflow"


def is_left_out_of_cpu_package(symbol: str, version: str) -> bool:
    """Return whether only `tensorflow` exports a mangled symbol, though it is not GPU code."""
    return versions.release(version)[:2] == (2, 19) and bool(_SHIM.match(symbol))


def is_gpu_code(symbol: str) -> bool:
    """Return whether a mangled symbol belongs to TensorFlow's code for GPU devices."""
    return bool(_GPU_CODE.match(symbol))
