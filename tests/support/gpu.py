"""Projects for the machine's real GPU. TensorFlow must find CUDA 12's libraries by itself."""

from functools import cache

from support import corpus
from support.bridge import bridged_project
from support.toolbox import CUDA, call, cuda_toolkit


@cache
def capability():
    """Return the first GPU's compute capability, as in "9.0"."""
    return call("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader").split()[0]


def gpu_project(base):
    project, toolkit = bridged_project(base), cuda_toolkit("12.6")
    project.env |= {
        "CUDA_HOME": str(toolkit),
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",  # Several tests share the GPU.
        "XLA_FLAGS": f"--xla_gpu_cuda_data_dir={toolkit}",
    }
    return project


def declare(project, name, keys):
    corpus.declare(project, CUDA, name, keys)
    cuda = f'[cuda]\nenabled = true\ncompute_capabilities = ["{capability()}"]\n'
    project.edit("opbuild.toml", "[ops.", f"{cuda}[ops.")
