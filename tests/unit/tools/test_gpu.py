"""What opbuild reads about this machine's GPUs."""

import pytest

from opbuild.engine.api import Completed, World
from opbuild.tools import gpu
from support import fake_gpu
from support.fake_steps import raising

OPEN_MODULE = "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  570.86  Release Build\n"


def test_equal_machines_have_one_description(tmp_path, monkeypatch):
    for name, models in {"a": ["Tesla T4", "NVIDIA L4"], "b": ["NVIDIA L4", "Tesla T4"]}.items():
        fake_gpu.install(tmp_path / name, monkeypatch, models)
        assert gpu.gpu_description(World(tmp_path)) == "NVIDIA L4, Tesla T4 (driver 550.54.15)"


@pytest.mark.parametrize(("version", "driver"), [(OPEN_MODULE, "570.86"), ("", "unknown")])
def test_a_driver_that_names_no_model_still_means_a_gpu(tmp_path, monkeypatch, version, driver):
    fake_gpu.install(tmp_path, monkeypatch, version=version)
    assert gpu.gpu_description(World(tmp_path)) == f"unknown GPU (driver {driver})"


def test_unreadable_files_of_the_driver_are_no_error(tmp_path, monkeypatch):
    fake_gpu.install(tmp_path, monkeypatch, ["Tesla T4"])
    monkeypatch.setattr(World, "text", raising(PermissionError()))
    assert gpu.gpu_description(World(tmp_path)) == "unknown GPU (driver unknown)"


def test_without_the_device_only_wsl_has_a_gpu(tmp_path, monkeypatch):
    fake_gpu.install(tmp_path, monkeypatch, ["Tesla T4"])
    (tmp_path / "dev/nvidiactl").unlink()
    assert gpu.gpu_description(World(tmp_path)) == ""
    (tmp_path / "usr/lib/wsl/lib").mkdir(parents=True)
    (tmp_path / "usr/lib/wsl/lib/libcuda.so.1").write_text("driver")
    assert gpu.gpu_description(World(tmp_path)).startswith("unknown GPU (driver ")


@pytest.mark.parametrize(
    ("output", "found"),
    [
        ("Tesla T4, 7.5\nTesla T4, 7.5\nRTX 5090, 12.0\n", {"Tesla T4": 75, "RTX 5090": 120}),
        ('Field "compute_cap" is not a valid field to query.\n', {}),
        ("Tesla T4, [N/A]\n", {}),
    ],
)
def test_capabilities_come_from_nvidia_smi(tmp_path, output, found):
    assert gpu.compute_capabilities(tmp_path, lambda command: Completed(0, output)) == found
