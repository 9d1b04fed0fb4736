"""Trees that are checked and never built: the stand-in's files, with the marks of real ones."""

import shlex
import sys

from support import standin, toolbox

HERMETIC_RC = """
common --repo_env=ML_WHEEL_TYPE=snapshot --repo_env USE_HERMETIC_CC_TOOLCHAIN=1
common:clang_local --repo_env USE_HERMETIC_CC_TOOLCHAIN=0
common:cuda_version --repo_env=HERMETIC_CUDA_VERSION="12.5.1"
common:cuda_version --repo_env=HERMETIC_CUDNN_VERSION="9.3.0"
common:cuda --config=cuda_version
common:cuda_nvcc --config=cuda --@local_config_cuda//:cuda_compiler=nvcc
common:cuda_clang --config=cuda --@local_config_cuda//:cuda_compiler=clang
common:cuda_wheel --@local_config_cuda//cuda:include_cuda_libs=false
"""
CUDA = ("cuda.enabled=true", 'cuda.compute_capabilities=["8.0", "sm_90"]', "cuda.path=toolkit")


def lay_out(project, style, bazel, version="2.5.3"):
    standin.lay_out(
        project.root / "tree", style, {"VERSION": version, "MINOR": str(sys.version_info[1])}
    )
    # Only their versions are asked.
    toolbox.script(project.bin / "bazel", f"echo bazel {bazel}")
    toolbox.script(project.root / "toolkit/bin/nvcc", "echo release 13.0")
    project.write("opbuild.toml", f'[tensorflow]\nsource = "tree"\npython = "{sys.executable}"\n')
    return project


def settings(assignments):
    return [word for each in assignments for word in ("--set", each)]


def shown(project, *assignments):
    """The words of the configure command and of the wheel's."""
    lines = project.opbuild("all", "--dry-run", "-v", *settings(assignments)).stderr.splitlines()
    commands = dict(line.split(": ", 1) for line in lines if ": cd " in line)
    return shlex.split(commands.get("configure", "")), shlex.split(commands["build_pip_package"])
