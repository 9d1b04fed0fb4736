"""Asks what TensorFlow's configure.py asks, and writes what it writes."""

import os
import subprocess
import sys
from pathlib import Path


def ask(variable, question):
    """Unlike the real script this takes no default at the end of input, so a prompt is fatal."""
    return os.environ.get(variable) or input(f"{question} ")


def find_cuda_header(name):
    folders = os.environ.get("TF_CUDA_PATHS", "").split(",")
    if folders != [""] and not any(Path(folder, "include", name).exists() for folder in folders):
        print(f"Could not find any {name} matching version '' in any subdirectory:")
        print("        'include'", "of:", *(f"        '{folder}'" for folder in folders), sep="\n")
        sys.exit("Please specify the CUDA SDK version you want to use.\n" * 20)


def main():
    subprocess.run(["bazel", "--version"], check=True)
    rc = Path(".tf_configure.bazelrc")
    rc.write_text("")
    python = ask("PYTHON_BIN_PATH", "Please specify the location of python.")
    libraries = ask("PYTHON_LIB_PATH", "Please input the desired Python library path to use.")
    if ask("TF_NEED_ROCM", "Build with ROCm support?") != "0":
        sys.exit("There is no ROCm here.")
    cuda = []
    if ask("TF_NEED_CUDA", "Build with CUDA support?") != "0":
        find_cuda_header("cublas_api.h")
        cuda.append("build --config=cuda")
    flags = ask("CC_OPT_FLAGS", "Please specify optimization flags.").split()
    ask("TF_SET_ANDROID_WORKSPACE", "Configure ./WORKSPACE for Android builds?")
    lines = [
        f'build --action_env PYTHON_BIN_PATH="{python}"',
        f'build --action_env PYTHON_LIB_PATH="{libraries}"',
        *(f"build:opt --{scope}copt={flag}" for flag in flags for scope in ("", "host_")),
        *cuda,
    ]
    rc.write_text("\n".join(lines) + "\n")
    Path("tools/python_bin_path.sh").write_text(f'export PYTHON_BIN_PATH="{python}"')


main()
