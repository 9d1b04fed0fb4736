"""A tree that brings its own compiler: this machine's compilers have no bearing on its build."""

import shutil
import time

import pytest
import tomli

from opbuild.steps.ops.pch.header import PchCache
from support import standin, toolbox
from support.offline import network
from support.small_wheels import SmallRelease, write_wheel
from support.tiny_project import marked
from support.tiny_workspace import TinyWorkspace
from support.unbuilt import CUDA, HERMETIC_RC, lay_out, settings, shown

GCC = shutil.which("gcc")
NEW_GPUS = 'cuda.compute_capabilities=["9.0", "sm_100", "sm_120"]'


@pytest.fixture
def tree(project):
    lay_out(project, "wheel", "7.4.1", "2.22.0").write("tree/.bazelrc", HERMETIC_RC)
    project.write("tree/configure.py", "# TF_NEED_CLANG HERMETIC_CUDA_VERSION")
    project.env["PATH"] = str(project.bin)
    return project


def install(project, name, version):
    toolbox.script(project.bin / name, f'[ "$1" = -v ] && echo "{version}"\nexec {GCC} "$@"')


@pytest.mark.parametrize("assignments", [(), CUDA, ("build.cpu=native",), ("build.cpu=nehalem",)])
def test_the_commands_are_the_same_whatever_compilers_the_machine_has(tree, assignments):
    with_none = shown(tree, *assignments)
    install(tree, "gcc", "gcc version 12.0.0")
    install(tree, "clang", "clang version 17.0.0")
    assert shown(tree, *assignments) == with_none


def test_the_machines_compiler_counts_again_once_the_trees_is_turned_off(tree):
    install(tree, "gcc", "gcc version 12.0.0")
    before = shown(tree, 'bazel.configs=["clang_local"]')
    install(tree, "gcc", "gcc version 12.1.0")
    assert shown(tree, 'bazel.configs=["clang_local"]') != before


def test_a_remote_executor_is_given_this_machines_instruction_sets(tree):
    _, build = shown(tree, "build.cpu=native", "bazel.remote_executor=grpc://127.0.0.1:1")
    assert "--copt=-msse4.2" in build
    assert "--copt=-march=native" not in build


def test_the_lock_pins_no_compiler_and_an_earlier_releases_pin_is_no_drift(tree):
    install(tree, "gcc", "gcc version 12.0.0")
    tree.opbuild("lock")
    lock = tree.root / "opbuild.lock"
    assert set(tomli.loads(lock.read_text())["tools"]) == {"bazel", "python"}
    tree.edit("opbuild.lock", "[tools]\n", '[tools]\nbazel-cc = "gcc 9"\nbazel-cc-digest = "0"\n')
    finding = tree.opbuild("all", "--locked", "--dry-run", status=2).finding("lock-drift")
    assert "does not pin [packages]" in finding  # There is no wheel yet.


def test_nvcc_compiles_the_gpu_code(tree):
    configure, build = shown(tree, *CUDA)
    assert "TF_CUDA_CLANG=0" in configure
    assert [word for word in build if word.startswith("--config=cuda_")] == [
        "--config=cuda_nvcc",
        "--config=cuda_wheel",
    ]


def test_the_capabilities_are_held_against_the_compiler_of_the_gpu_code(tree):
    def refusal(*more):
        result = tree.opbuild("doctor", *settings([*CUDA, NEW_GPUS, *more]), status=2)
        return result.finding("config-invalid")

    assert "CUDA 12.5.1, which cannot compile for sm_100 and sm_120" in refusal()
    newer = "cuda.version=12.8.1"
    tree.opbuild("doctor", *settings([*CUDA, NEW_GPUS, newer]))
    by_a_flag = 'bazel.flags=["--repo_env=HERMETIC_CUDA_VERSION=12.8.0"]'
    tree.opbuild("doctor", *settings([*CUDA, NEW_GPUS, by_a_flag]))
    assert "clang 18 cannot" in refusal(newer, 'bazel.configs=["cuda_clang"]')
    assert "for 7.0" in refusal("cuda.version=13.1.1", 'cuda.compute_capabilities=["7.0"]')

    install(tree, "clang", "clang version 18.1.8")
    install(tree, "gcc", "gcc version 12.0.0")
    assert "or to gcc" in refusal(newer, "bazel.cc=clang")
    tree.opbuild("doctor", *settings([*CUDA, NEW_GPUS, newer, "bazel.cc=gcc"]))


def test_cuda_with_a_chosen_compiler_gets_cudas_toolchain(tree):
    install(tree, "gcc", "gcc version 12.0.0")
    toolchain = "--crosstool_top=@local_config_cuda//crosstool:toolchain"
    assert {toolchain, "--repo_env=CUDA_NVCC=1"} <= set(shown(tree, *CUDA, "bazel.cc=gcc")[1])
    assert toolchain not in shown(tree, *CUDA)[1] + shown(tree, "bazel.cc=gcc")[1]


@pytest.mark.full
@pytest.mark.venv
@pytest.mark.parametrize(
    ("version", "wanted"),
    [
        ("13.1.1", {"nvidia_cublas-13", "nvidia_cudnn_cu13-9"}),
        pytest.param(
            "12.5.1", {"nvidia_cublas_cu12-12", "nvidia_cudnn_cu12-9"}, marks=pytest.mark.full
        ),
    ],
)
def test_fetch_brings_the_libraries_of_the_cuda_that_is_built_for(tree, tmp_path, version, wanted):
    release = SmallRelease.make(tmp_path)
    for name in ("cublas-13", "cublas_cu12-12", "cublas_cu12-99", "cudnn_cu13-9"):
        write_wheel(release.wheelhouse, *f"nvidia_{name}".split("-"))
    listed = "# A comment.\nnvidia-cublas-cu12>=12,<13.0\n"
    tree.write("tree/ci/official/requirements_updater/nvidia-requirements.txt", listed)
    with network(tree, release):  # Its configure.py and its Bazel do nothing, so `fetch` fails.
        tree.plain("fetch", *settings([*CUDA, f"cuda.version={version}"]))
    kept = tmp_path.glob("cache/*/wheels/*/nvidia*")
    assert {wheel.name.partition("-py3")[0] for wheel in kept} == wanted


@pytest.fixture(scope="module")
def warm_workspace(tmp_path_factory):
    with TinyWorkspace(tmp_path_factory.mktemp("hermetic")) as workspace:
        yield workspace


@pytest.fixture
def workspace(warm_workspace):
    """A workspace that Bazel builds with a clang of its own, on a machine whose compiler is gcc."""
    workspace = warm_workspace
    workspace.reset()
    del workspace.env["CI"]
    workspace.use_native_rules()
    standin.add_layer(workspace.root, "hermetic", {"CLANG": str(toolbox.compiler("clang"))})
    rule = 'cc_binary(name = "lib.so", srcs = ["main.cc"], deps = [":dep"], linkshared = 1)\n'
    workspace.write("BUILD", f'cc_library(name = "dep", hdrs = ["dep/heavy.h"])\n{rule}')
    workspace.write("dep/heavy.h", "#pragma once\n#include <vector>\n")
    is_clang = '#ifdef __clang__\nchar cc[] = "<clang=yes>";\n#endif\n'
    workspace.write("main.cc", f'#include "dep/heavy.h"\n{marked(1)}{is_clang}')
    install(workspace, "gcc", "gcc version 12.0.0")
    yield workspace
    PchCache(workspace.root / ".opbuild/pch").stop()


@pytest.mark.bazel
@pytest.mark.clang
@pytest.mark.xdist_group("hermetic")
class TestWithBazel:
    @pytest.mark.full
    def test_native_builds_and_a_new_gcc_builds_nothing(self, workspace):
        workspace.build("build.cpu=native")
        assert workspace.marks()["clang"] == "yes"
        install(workspace, "gcc", "gcc version 12.1.0")
        assert workspace.build("build.cpu=native").did_nothing

    def test_a_replay_gets_a_precompiled_header(self, workspace):
        workspace.build()
        for value in (2, 3):
            workspace.edit("main.cc", f"value={value - 1}", f"value={value}")
            assert workspace.build().calls == []
            while PchCache(workspace.root / ".opbuild/pch").is_running():
                time.sleep(0.05)
        log = (workspace.root / ".opbuild/logs/op-Lib.log").read_text()
        assert "-Winvalid-pch" in log
        assert "compiler rejected" not in log
        assert workspace.marks()["value"] == "3"

    @pytest.mark.full
    def test_a_chosen_compiler_replaces_the_trees(self, workspace):
        workspace.build(f"bazel.cc={GCC}")
        assert "clang" not in workspace.marks()
