"""NVIDIA's shared libraries that come with TensorFlow, and where pip installs them."""

import re

# Each library's name without "lib" and ".so", with its folders in site-packages up to CUDA 12.
_PIP_FOLDERS = {
    r"cublas(Lt)?": ["nvidia/cublas/lib"],
    r"cudart": ["nvidia/cuda_runtime/lib"],
    r"cudnn(_\w+)?": ["nvidia/cudnn/lib"],
    r"cufftw?": ["nvidia/cufft/lib"],
    r"cupti": ["nvidia/cuda_cupti/lib"],
    r"curand": ["nvidia/curand/lib"],
    r"cusolver(Mg)?": ["nvidia/cusolver/lib"],
    r"cusparse": ["nvidia/cusparse/lib"],
    r"nccl": ["nvidia/nccl/lib"],
    r"nvinfer(_plugin)?": ["tensorrt", "tensorrt_libs"],
    r"nvJitLink": ["nvidia/nvjitlink/lib"],
    r"nvrtc(-builtins)?": ["nvidia/cuda_nvrtc/lib"],
    r"nvshmem_host": ["nvidia/nvshmem/lib"],
}
_CUDA_13_FOLDER = "nvidia/cu13/lib"  # Most of the packages for CUDA 13 share this folder.


def pip_folders(name: str) -> list[str]:
    """Return the folders, relative to site-packages, in which pip may have put a library.

    The list is empty unless TensorFlow opens that library itself, or `tensorflow[and-cuda]`
    installs it.
    """
    for pattern, folders in _PIP_FOLDERS.items():
        if re.fullmatch(rf"lib{pattern}\.so[.\d]*", name):
            return [*folders, _CUDA_13_FOLDER]
    return []
