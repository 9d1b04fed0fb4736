"""This machine's NVIDIA GPUs, as the driver describes them. Nothing here starts CUDA."""

import re
from pathlib import Path

from opbuild.engine.api import Command, Run, World

VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"

_SYSTEM_ROOT = Path("/")
_MODEL = re.compile(r"^Model:[ \t]*(.*\S)", re.MULTILINE)
_DRIVER_VERSION = re.compile(r"^NVRM version:.*?\s(\d+(?:\.\d+)+)\s", re.MULTILINE)
_NAME_AND_CAPABILITY = re.compile(r"^(.+), (\d+)\.(\d)$", re.MULTILINE)
_QUERY_SECONDS = 30


def gpu_description(world: World) -> str:
    """Return each GPU's model and the driver's version, or "" if the machine has no GPU.

    Equal machines give equal text, so that they can share a cache. This starts no process.
    """
    # A container without a GPU still sees its host's /proc/driver, but not this device.
    if world.exists(_SYSTEM_ROOT / "dev/nvidiactl"):
        driver = _SYSTEM_ROOT / "proc/driver/nvidia"
        models = []
        for path in world.glob("gpus/*/information", driver):
            models += _MODEL.findall(_driver_text(path, world))
        version = _DRIVER_VERSION.search(_driver_text(driver / "version", world))
        return _describe(models, version[1] if version else "unknown")
    # WSL has neither the device nor /proc/driver. It mounts this library from Windows.
    wsl_driver = _SYSTEM_ROOT / "usr/lib/wsl/lib/libcuda.so.1"
    if world.exists(wsl_driver):
        return _describe([], world.digest(wsl_driver)[:8])
    return ""


def _driver_text(path: Path, world: World) -> str:
    try:
        return world.text(path)
    except OSError:  # The GPU has failed, or a sandbox forbids the read.
        return ""


def _describe(models: list[str], driver: str) -> str:
    return f"{', '.join(sorted(models)) or 'unknown GPU'} (driver {driver})"


def compute_capabilities(nvidia_smi: Path, run: Run) -> dict[str, int]:
    """Map each GPU model to its capability, such as 86. Empty if the driver is too old to say."""
    argv = [str(nvidia_smi), "--query-gpu=name,compute_cap", "--format=csv,noheader"]
    rows = _NAME_AND_CAPABILITY.findall(run(Command(argv, timeout=_QUERY_SECONDS)).output)
    return {name: int(major + minor) for name, major, minor in rows}
