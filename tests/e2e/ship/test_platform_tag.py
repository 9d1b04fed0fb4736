"""`dist`: what prevents a manylinux tag, and the shared libraries that the wheel leaves out.

`support.system_traits` stands in for a newer glibc and for RHEL 9, with real libraries.
"""

import re
import shutil

import pytest

from support import prebuilt, system_traits
from support.system_traits import CALLS_TWO, ISA_NOTE, NEW_SYMBOL
from support.toolbox import NEW, OLD, call, once
from support.two_tensorflows import install, members, wheel_of

pytestmark = [pytest.mark.tensorflow]


def value(python, site, **variables):
    code = "import scale; print(float(scale.scale(1.0)))"
    return float(call(python, "-c", code, env={"PYTHONPATH": site, **variables}, cwd="/"))


def carried(result):
    return [name for name in members(wheel_of(result)) if ".libs/" in name]


def test_the_symbol_and_the_note_that_prevent_a_tag_are_named_with_their_libraries(project):
    prebuilt.declare(project, CALLS_TWO, system_traits.library_of_a_new_glibc(project, ISA_NOTE))
    result = project.opbuild("dist", status=1)
    assert f"Scale.so needs {NEW_SYMBOL}," in result.finding("build-failed", "GLIBC")
    note = result.finding("build-failed", "ISA note")
    assert "libtwo.so.1 has an ISA note that requires x86-64-v2" in note
    assert not (project.root / "dist").exists()


@pytest.mark.full
def test_the_cure_for_a_new_glibc_gives_a_wheel_that_carries_its_libraries(project, tmp_path):
    prebuilt.declare(project, CALLS_TWO, system_traits.library_of_a_new_glibc(project))
    advice = project.opbuild("dist", status=1).finding("build-failed")
    assert "dist.external" not in advice  # The op itself needs the symbol.
    result = project.opbuild("dist", "--set", re.search(r"set (dist\S+ = \w+)", advice)[1])
    assert wheel_of(result).name.endswith("-py3-none-linux_x86_64.whl")
    assert (result.document["glibc"], result.document["findings"]) == (None, [])
    site = install(wheel_of(result), OLD, tmp_path / "site")
    shutil.rmtree(project.root)
    assert value(OLD.python, site) == 2


@pytest.mark.full
def test_the_cure_for_the_ops_own_note_works(project):
    prebuilt.declare(project, linkopts=[ISA_NOTE, "-fuse-ld=bfd"])
    advice = project.opbuild("dist", status=1).finding("build-failed")
    assert f"Build Scale.so without -mneeded and {ISA_NOTE}." in advice
    prebuilt.declare(project)
    assert "manylinux" in wheel_of(project.opbuild("dist")).name


@pytest.mark.full
def test_a_library_with_a_note_can_be_left_to_the_users(project, tmp_path):
    prebuilt.declare(project, CALLS_TWO, system_traits.library(project, ISA_NOTE))
    advice = project.opbuild("dist", status=1).finding("build-failed")
    name = re.search(r'add (".*?") to dist.external', advice)[1]
    result = project.opbuild("dist", "--set", f'dist.external=[{name}, "mkl_rt"]')
    assert "manylinux" in wheel_of(result).name
    assert (carried(result), result.document["external"]) == ([], ["libtwo.so.1"])
    assert "does not bundle libtwo.so.1" in result.stderr
    assert result.codes("warning") == ["config-invalid"]
    assert '"mkl_rt" in dist.external has no effect' in result.finding("config-invalid")
    site = install(wheel_of(result), OLD, tmp_path / "site")
    assert value(OLD.python, site, LD_LIBRARY_PATH=project.root / "vendor") == 2


@pytest.mark.full
@pytest.mark.download
@pytest.mark.parametrize("package", ["nvidia-cuda-runtime-cu12", "nvidia-cuda-runtime"])
def test_cudas_runtime_is_left_out_and_found_in_nvidias_package(project, tmp_path, package):
    """TensorFlow is a CPU build, because a CUDA build would answer the op's call itself."""
    packages = once(package, lambda folder: install(package, NEW, folder))
    (runtime,) = packages.glob("nvidia/*/lib/libcudart.so.*")
    toolkit = shutil.copytree(runtime.parent, tmp_path / "toolkit")
    source = "const char *cudaGetErrorName(int); int val() { return *cudaGetErrorName(0); }"
    linkopts = [str(toolkit / runtime.name), f"-Wl,-rpath,{toolkit}"]
    prebuilt.declare(project, source, linkopts)
    result = project.opbuild("dist")
    assert (carried(result), result.document["external"]) == ([], [runtime.name])
    shutil.rmtree(toolkit)

    site = install(wheel_of(result), OLD, tmp_path / "site")
    assert value(OLD.python, f"{site}:{packages}") == ord("c")  # Of "cudaSuccess".
    # Beside the ops, the run path is enough, so a package's own loader finds the library too.
    shutil.copytree(packages / "nvidia", site / "nvidia")
    assert f"{site}/" in call("ldd", *site.glob("*.ops/*/Scale.so")).partition(runtime.name)[2]
