"""The files and the nvidia-smi of a machine with NVIDIA GPUs."""

from opbuild.tools import gpu
from support.toolbox import script

VERSION = (
    "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15  Tue Mar  5 22:23:56 UTC 2024\n"
    "GCC version:  gcc version 12.3.0 (Ubuntu 12.3.0-1ubuntu1~22.04)\n"
)


def install(root, monkeypatch, models=(), version=VERSION):
    """Make opbuild look for the driver in `root`, and put these GPUs there."""
    monkeypatch.setattr(gpu, "_SYSTEM_ROOT", root)
    files = {"dev/nvidiactl": "", "proc/driver/nvidia/version": version}
    for number, model in enumerate(models):
        text = f"Model: \t\t {model}\nIRQ:   \t\t 16\nGPU UUID: \t GPU-{root.name}-{number}\n"
        files[f"proc/driver/nvidia/gpus/0000:0{number}:00.0/information"] = text
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def nvidia_smi(folder, *rows):
    """Write an nvidia-smi that prints these rows of name and compute capability."""
    return script(folder / "nvidia-smi", "\n".join(f"echo '{row}'" for row in rows))
