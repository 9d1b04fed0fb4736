"""The probe on aarch64. No Arm machine is used: QEMU runs a real Arm Python and TensorFlow."""

import json
import os
import sys
import zipfile

import pytest

from opbuild.tools.python.interpreter import PROBES
from support.toolbox import NEW, call, conda, once

pytestmark = [pytest.mark.full, pytest.mark.tensorflow, pytest.mark.download]

INSTALL_PYTHON = """
import asyncio, os, sys
from rattler import BuildString, GenericVirtualPackage, PackageName, Platform, Version
from rattler import install, solve

async def main(prefix):
    arm = Platform("linux-aarch64")
    glibc = GenericVirtualPackage(PackageName("__glibc"), Version("2.28"), BuildString("0"))
    specs, platforms = ["python=3.11", "libstdcxx"], [arm, Platform("noarch")]
    records = await solve(["conda-forge"], specs, platforms=platforms, virtual_packages=[glibc])
    await install(records, target_prefix=prefix, platform=arm, show_progress=False)

asyncio.run(main(sys.argv[1]))
os._exit(0)
"""
FRAMEWORK = "tensorflow/libtensorflow_framework.so.2"
LIBRARY = "tensorflow/compiler/tf2xla/ops/_xla_ops.so"


def fetch_libraries(folder):
    options = ["--no-deps", "--only-binary=:all:", "--platform=manylinux2014_aarch64"]
    options += ["--python-version=3.11", "--dest", folder]
    call(NEW.python, "-m", "pip", "download", *options, "tensorflow==2.19.1")
    (path,) = folder.glob("*.whl")
    with zipfile.ZipFile(path) as wheel:
        bundled = [name for name in wheel.namelist() if name.startswith("tensorflow.libs/")]
        wheel.extractall(folder, [FRAMEWORK, LIBRARY, *bundled])
    path.unlink()


def test_a_librarys_ops_are_listed_though_the_status_is_returned_through_x8(tmp_path):
    qemu = conda("qemu-aarch64", "qemu-execve-aarch64")
    python = once(
        "python-aarch64", lambda prefix: call(sys.executable, "-c", INSTALL_PYTHON, prefix)
    )
    folder = once("tensorflow-aarch64", fetch_libraries)
    emulator = [qemu / "bin/qemu-execve-aarch64", "-L", qemu / "aarch64-conda-linux-gnu/sysroot"]
    paths = json.dumps({"framework": str(folder / FRAMEWORK), "library": str(folder / LIBRARY)})
    probe = [python / "bin/python3.11", PROBES, tmp_path / "ops.json", "attempted.op_names", paths]
    call(*emulator, *probe, env=os.environ | {"LD_LIBRARY_PATH": str(python / "lib")})
    assert "XlaDot" in json.loads((tmp_path / "ops.json").read_text())
