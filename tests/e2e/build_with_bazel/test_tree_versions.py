"""What each range of TensorFlow trees is told, as `all --dry-run -v` shows it.

The trees are the stand-in's files, with the marks by which real ones are told apart.
"""

import sys

import pytest

from opbuild.engine.world import World
from opbuild.tools.cxx.nvcc import Toolkit
from support import toolbox
from support.unbuilt import CUDA, HERMETIC_RC, lay_out, settings, shown

PACKAGE = "tree/tensorflow/tools/pip_package"


@pytest.fixture
def classic(project):
    lay_out(project, "script", "3.7.2").write("tree/.bazelrc", "build:cuda --define=cuda=1\n")
    return project


@pytest.fixture
def hermetic(project):
    lay_out(project, "wheel", "7.4.1").write("tree/.bazelrc", HERMETIC_RC)
    project.write("tree/configure.py", "# HERMETIC_CUDA_VERSION")
    return project


def test_an_old_tree_with_its_old_bazel(classic):
    configure, build = shown(classic, "build.ram=4GB")
    assert not (classic.root / ".opbuild").exists()
    assert f"PYTHON_BIN_PATH={classic.root}/.opbuild/venv/bin/python" in configure
    assert {"TF_NEED_CUDA=0", "TF_DOWNLOAD_CLANG=0"} <= set(configure)
    assert {"--local_ram_resources=4096", "--config=opt", "--nohome_rc"} <= set(build)
    assert not any(word.startswith("--host_action_env") for word in build)
    assert build[-1] == "//tensorflow/tools/pip_package:build_pip_package"


def test_a_new_tree_is_told_its_python_and_keeps_its_version(hermetic):
    _, build = shown(hermetic, "build.ram=4GB")
    assert f"--repo_env=HERMETIC_PYTHON_VERSION=3.{sys.version_info[1]}" in build
    assert {"--repo_env=ML_WHEEL_TYPE=release", "--local_resources=memory=4096"} <= set(build)
    assert "--config=clang_local" not in build
    assert build[-1] == "//tensorflow/tools/pip_package:wheel"


def test_a_chosen_compiler_turns_the_hermetic_one_off(hermetic):
    _, build = shown(hermetic, "bazel.cc=gcc")
    assert "--config=clang_local" in build
    assert any(word.startswith("--repo_env=CC=/") for word in build)


def test_a_tree_is_told_the_same_when_its_options_are_in_an_imported_file(hermetic):
    expected = shown(hermetic, *CUDA, "bazel.cc=gcc")
    hermetic.write("tree/tools/tensorflow.bazelrc", HERMETIC_RC)
    hermetic.write("tree/.bazelrc", "import %workspace%/tools/tensorflow.bazelrc")
    assert shown(hermetic, *CUDA, "bazel.cc=gcc") == expected


def test_classic_cuda(classic):
    configure, build = shown(classic, *CUDA)
    assert {"TF_NEED_CUDA=1", "TF_CUDA_CLANG=0", "TF_NEED_TENSORRT=0"} <= set(configure)
    assert f"TF_CUDA_PATHS={classic.root}/toolkit,/usr" in configure
    assert "--repo_env=TF_CUDA_COMPUTE_CAPABILITIES=8.0,sm_90" in build
    assert "--config=cuda_wheel" not in build


def test_hermetic_cuda_has_the_users_capabilities_last(hermetic):
    configure, build = shown(hermetic, *CUDA, "cuda.version=12.6.0")
    assert {"HERMETIC_CUDA_VERSION=12.6.0", "HERMETIC_CUDNN_VERSION=9.3.0"} <= set(configure)
    order = ["--config=cuda", "--config=cuda_wheel"]
    order += ["--repo_env=HERMETIC_CUDA_COMPUTE_CAPABILITIES=8.0,sm_90"]
    assert [word for word in build if word in order] == order


def test_a_toolkit_that_the_tree_will_not_match_stops_the_run_first(hermetic):
    hermetic.write("op.cc", "")
    result = hermetic.opbuild("all", *settings([*CUDA, 'ops.A.sources=["op.cc"]']), status=3)
    assert "12.5.1" in result.finding("cuda-mismatch")
    assert result.states["environment"] == "skipped"


def test_cuda_from_a_tree_needs_capabilities(classic):
    result = classic.opbuild("all", "--set", "cuda.enabled=true", status=2)
    assert "compute_capabilities" in result.finding("config-invalid")


def test_patchelf_is_missed_at_the_start_and_not_at_the_end(classic):
    classic.write(f"{PACKAGE}/build_pip_package.sh", "patchelf --add-rpath")
    result = classic.opbuild("all", status=4, env={"PATH": str(classic.bin)})
    assert "patchelf" in result.finding("tool-missing")


def test_an_old_tree_names_its_pythons_in_setup_py(classic):
    classic.write(f"{PACKAGE}/setup.py", "'Programming Language :: Python :: 3.6',")
    assert "Python 3.6" in classic.opbuild("all", status=4).finding("tool-missing")


def test_an_nvcc_with_nothing_around_it_gives_way_to_a_whole_toolkit(project, monkeypatch):
    toolbox.script(project.root / "script/bin/nvcc", "")
    toolbox.script(project.root / "whole/bin/nvcc", "")
    for name in ("cuda.h", "cuda_runtime.h"):
        project.write(f"whole/include/{name}", "")
    monkeypatch.setenv("CUDA_HOME", str(project.root / "script"))
    monkeypatch.setenv("PATH", str(project.root / "whole/bin"))
    assert Toolkit.find(None, World(project.root)).home == project.root / "whole"


def test_bazel_7_0_gets_the_old_flag_for_ram(project):
    _, build = shown(lay_out(project, "wheel", "7.0.2"), "build.ram=4096")
    assert "--local_ram_resources=4096" in build


def test_an_executor_overrules_the_trees_strategy_and_not_the_users(classic):
    classic.write("tree/.bazelrc", "build --spawn_strategy=standalone\n")
    assert not any("spawn_strategy" in word for word in shown(classic)[1])
    remote = ("bazel.remote_executor=grpc://127.0.0.1:1", 'bazel.flags=["--spawn_strategy=local"]')
    strategies = [word for word in shown(classic, *remote)[1] if "spawn_strategy" in word]
    assert strategies == ["--spawn_strategy=remote,worker,local", "--spawn_strategy=local"]


def test_cuda_is_turned_on_once(classic):
    assert "--config=cuda" not in shown(classic, *CUDA)[1]  # configure.py will write it.
    classic.write("tree/.bazelrc", "build:cuda --define=cuda=1\ntry-import %workspace%/user.rc")
    kept = (*CUDA, "tensorflow.configure=false")
    assert "--config=cuda" in shown(classic, *kept)[1]
    classic.write("tree/user.rc", "build:cuda_clang --config=cuda\nbuild --config=cuda_clang")
    assert "--config=cuda" not in shown(classic, *kept)[1]


def test_cudnn_is_looked_for_first(classic):
    result = classic.opbuild("all", *settings(CUDA), status=4)
    assert "cuda.cudnn_path" in result.finding("tool-missing", "cudnn.h")
    assert result.states["environment"] == "skipped"

    classic.write("cudnn/include/cudnn.h", "")
    classic.write("cudnn/lib/libcudnn.so.8", "")
    found = (*CUDA, "cuda.cudnn_path=cudnn")
    classic.opbuild("doctor", *settings(found))
    folders = f"{classic.root}/cudnn,{classic.root}/toolkit,/usr"
    assert f"TF_CUDA_PATHS={folders}" in shown(classic, *found)[0]


def test_capabilities_are_held_against_the_trees_rule(hermetic):
    rule = "tree/third_party/gpus/cuda/hermetic/cuda_configure.bzl"
    new = settings(
        [*CUDA, 'cuda.compute_capabilities=["9.0", "10.0", "sm_120"]', "cuda.version=12.8"]
    )
    hermetic.write(rule, "if len(capability) == len(prefix) + 2 and is_a_number:")
    assert "10.0 and sm_120" in hermetic.opbuild("doctor", *new, status=2).finding("config-invalid")
    hermetic.opbuild("doctor", *settings(CUDA))
    hermetic.write(rule, "if len(version) in (2, 3):")
    hermetic.opbuild("doctor", *new)
