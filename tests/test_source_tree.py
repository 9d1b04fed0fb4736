"""The whole pipeline on the stand-in tree, with real Bazel, pip and TensorFlow.

A round trip takes a minute, so the tests of one style share a project and run in order. Each
leaves it fresh.
"""

import hashlib
import shutil
import subprocess
from dataclasses import dataclass
from functools import partial

import pytest
import tomli

from support import ops, standin, toolbox
from support.matrix import Matrix
from support.project import Project
from support.standin import USER_OPS
from support.toolbox import NEW, OLD, call

pytestmark = [pytest.mark.bazel, pytest.mark.tensorflow]

OWN_PACKAGE = f"tree/{USER_OPS}/resampler"
RULE = """
load("//tensorflow:tensorflow.bzl", "tf_custom_op_library")

tf_custom_op_library(
    name = "Resampler.so",
    srcs = ["Resampler.cc", "Resampler.h"],
)
"""
ASK_THE_WHEEL = """
import ctypes, sysconfig
folder = sysconfig.get_paths()["purelib"] + "/tensorflow/"
ctypes.CDLL(folder + "libtensorflow_framework.so.2")
print(ctypes.CDLL(folder + "core/kernels/libuser_ops.so").tree_{}())
"""


@dataclass(frozen=True)
class Style:
    name: str
    release: toolbox.Release
    target: str
    is_git: bool


SCRIPT = Style("script", OLD, "build_pip_package", is_git=True)
WHEEL = Style("wheel", NEW, "wheel", is_git=False)
STYLES = Matrix("style", {each.name: each for each in (SCRIPT, WHEEL)}, slower=WHEEL)


@pytest.fixture(scope="module", params=STYLES.params)
def style(request):
    return request.param


@pytest.fixture(scope="module")
def project(style, tmp_path_factory):
    """Case 1's layout: the op's source and rule straight in user_ops."""
    base = tmp_path_factory.mktemp("source")
    project = Project(base)
    project.use_wheelhouse(style.release)
    tree = standin.make(project.root / "tree", style.name, style.release)
    bazel = toolbox.bazel(toolbox.BAZEL, project.bin / "bazel", base / "bazel-root")
    if style.is_git:
        call("git", "init", "--quiet", tree)
        author = ("-c", "user.name=opbuild", "-c", "user.email=", "-c", "commit.gpgsign=false")
        call("git", *author, "commit", "--allow-empty", "--message=Start", cwd=tree)
    write_op(project, f"tree/{USER_OPS}")
    with (tree / USER_OPS / "BUILD").open("a") as build_file:
        build_file.write(RULE)
    project.write(
        "opbuild.toml",
        f"""
[tensorflow]
source = "tree"
python = "{style.release.base_python}"

[build]
cxx11_abi = {style.release.abi}
ram = "4GB"
jobs = 2

[ops.Resampler]
target = "//{USER_OPS}:Resampler.so"
provides = ["Resample"]
""",
    )
    yield project
    call(bazel, "shutdown", cwd=tree)


def write_op(project, folder):
    project.write(f"{folder}/Resampler.h", "constexpr float kFactor = 2;\n")
    source = ops.scale_op("Resample", "kFactor", '#include "Resampler.h"\n')
    project.write(f"{folder}/Resampler.cc", source)


def builds(result):
    return [call for call in result.calls if call.startswith("bazel") and " build " in call]


def tree_digest(project):
    files = sorted(p for p in (project.root / "tree/tensorflow").rglob("*") if p.is_file())
    return hashlib.sha256(b"".join(bytes(path) + path.read_bytes() for path in files)).hexdigest()


def test_all_refuses_an_op_that_the_wheel_would_link(project):
    result = project.opbuild("all", status=3)
    text = result.finding("op-shadowed")
    assert f"{USER_OPS}/Resampler.cc" in text
    assert f"//{USER_OPS}:user_ops_op_lib" in text
    assert "doctor --fix" in text
    assert result.calls == []


def test_op_never_builds_the_wheel(project):
    result = project.opbuild("op", "Resampler", status=3)
    assert (result.codes(), result.calls) == (["tensorflow-stale"], [])


@pytest.mark.full
def test_the_four_commands_by_hand_lose_the_op(project, style, tmp_path):
    release, tree = style.release, project.root / "tree"
    python = tmp_path / "venv/bin/python"
    env = project.env | {"PYTHON_BIN_PATH": str(python), "PYTHON_LIB_PATH": "lib"}
    env |= {"TF_NEED_ROCM": "0", "TF_NEED_CUDA": "0", "TF_SET_ANDROID_WORKSPACE": "0"}

    def sh(*argv):
        return call(*argv, cwd=tree, env=env | {"CC_OPT_FLAGS": "-Wno-sign-compare"})

    sh(release.base_python, "-m", "venv", python.parents[1])
    sh(python, "-m", "pip", "install", "numpy", "wheel", "setuptools", *release.caps)
    sh(python, "configure.py")
    build = ["bazel", "build", "--config=opt", f"--cxxopt=-D_GLIBCXX_USE_CXX11_ABI={release.abi}"]
    output = tree / "bazel-bin/tensorflow/tools/pip_package"

    sh(*build, f"//tensorflow/tools/pip_package:{style.target}")
    if style.name == "script":
        sh(output / "build_pip_package", tmp_path)
    sh(python, "-m", "pip", "install", *tmp_path.glob("*.whl"), *output.glob("wheel_house/*.whl"))
    sh(*build, f"//{USER_OPS}:Resampler.so")

    library = tree / f"bazel-bin/{USER_OPS}/Resampler.so"
    use = f"import tensorflow as tf; tf.load_op_library({str(library)!r}).Resample"
    done = subprocess.run([python, "-c", use], capture_output=True, text=True, env=env)
    assert "AttributeError: module '" in done.stderr
    assert "has no attribute 'Resample'" in done.stderr
    verdict = project.opbuild("doctor", library, "--python", python, status=3)
    assert "already has an op named Resample" in verdict.finding("op-shadowed")


def test_all_builds_an_op_in_its_own_package(project, style):
    for name in ("Resampler.cc", "Resampler.h"):
        (project.root / "tree" / USER_OPS / name).unlink()
    project.edit(f"tree/{USER_OPS}/BUILD", RULE, "")
    write_op(project, OWN_PACKAGE)
    project.write(f"{OWN_PACKAGE}/BUILD", RULE)
    project.edit("opbuild.toml", f"{USER_OPS}:", f"{USER_OPS}/resampler:")
    project.edit("opbuild.toml", 'source = "tree"', 'source = "tree"\nconfigure = true')
    rc = project.write("tree/.tf_configure.bazelrc", "# mine\n")
    sources = tree_digest(project)

    result = project.opbuild("all")

    assert result.ran == [
        *("clean", "environment", "configure", "build_pip_package", "install"),
        *("op:Resampler", "verify:Resampler"),
    ]
    (op,) = result.document["libraries"][0]["ops"]
    assert (op["name"], op["python"], op["devices"]) == ("Resample", "resample", ["CPU"])
    assert project.scaled("resampler", "resample") == 2
    assert rc.with_name(f"{rc.name}.backup").read_text() == "# mine\n"
    assert tree_digest(project) == sources
    assert not any(call.endswith(" clean") for call in result.calls)

    wheel, op = (set(call.split()) for call in builds(result))
    assert {"--jobs=2", f"--cxxopt=-D_GLIBCXX_USE_CXX11_ABI={style.release.abi}"} <= wheel
    assert any(flag.endswith("=4096") for flag in wheel)
    assert all(word.startswith(("//", "--build_event_json_file=")) for word in wheel ^ op)
    log = (project.root / ".opbuild/logs/op-Resampler.log").read_text()
    assert "discarding analysis cache" not in log


def test_a_second_all_starts_no_tool(project):
    other_shell = {"PATH": f"{project.env['PATH']}:/opt/elsewhere"}
    (project.root / "tree/tensorflow/core/framework/answer.cc").touch()
    result = project.opbuild("all", "--set", "build.jobs=1", env=other_shell)
    assert set(result.states.values()) == {"fresh"}
    assert result.calls == []
    assert project.opbuild("status", "--check").calls == []


def test_the_records_and_the_lock_name_the_trees_commit(project, style):
    tree = project.root / "tree"
    commit = call("git", "rev-parse", "HEAD", cwd=tree).strip() if style.is_git else None
    wheel = project.record(f".opbuild/wheels/{style.release.wheel.name}")
    library = project.record("build/Resampler.so")
    for record in (wheel, library):
        assert (record["tensorflow"]["version"], record["tensorflow"]["commit"]) == (
            style.release.version,
            commit,
        )
        assert record["tools"].keys() == {"bazel", "compiler", "linker"}
        assert f"--cxxopt=-D_GLIBCXX_USE_CXX11_ABI={style.release.abi}" in record["flags"]["bazel"]
    assert wheel["inputs"].items() < library["inputs"].items()
    assert f"{USER_OPS}/resampler/Resampler.h" in library["inputs"]

    project.opbuild("lock")
    lock = tomli.loads((project.root / "opbuild.lock").read_text())
    assert (lock["tensorflow"].get("commit"), lock["tools"]["bazel"]) == (commit, toolbox.BAZEL)
    assert project.opbuild("all", "--locked").calls == []
    project.edit("opbuild.lock", f'bazel = "{toolbox.BAZEL}"', 'bazel = "6.5.0"')
    refused = project.opbuild("all", "--clean", "--locked", status=2)
    assert "tools.bazel: locked 6.5.0, found 7.7.1" in refused.finding("lock-drift")
    assert not any(call.endswith(" clean") for call in refused.calls)
    project.opbuild("lock")


@STYLES.one_by_default
def test_a_moved_cache_gives_a_fresh_checkout_the_wheel_and_the_ops(project, style, tmp_path):
    fresh = Project(tmp_path)
    fresh.use_wheelhouse(style.release)
    fresh.env |= {"HOME": "/nonexistent", "PATH": project.env["PATH"]}
    made = shutil.ignore_patterns(".opbuild", "build", "bazel-*", ".tf_configure*", "python_bin*")
    copy = partial(shutil.copytree, copy_function=shutil.copyfile, dirs_exist_ok=True)
    copy(project.root, fresh.root, ignore=made)
    copy(project.env["OPBUILD_CACHE_DIR"], fresh.env["OPBUILD_CACHE_DIR"])

    result = fresh.opbuild("all", "--locked")

    assert result.steps("restored") == ["build_pip_package", "op:Resampler", "verify:Resampler"]
    assert (builds(result), result.compiles) == ([], [])
    assert result.document["cache_key"] == project.opbuild("status").document["cache_key"]
    assert fresh.scaled("resampler", "resample") == 2
    assert fresh.record("build/Resampler.so") == project.record("build/Resampler.so")
    shutil.rmtree(tmp_path)


@STYLES.one_by_default
def test_an_op_edit_runs_only_that_op(project):
    project.edit(f"{OWN_PACKAGE}/Resampler.h", "= 2", "= 3")
    status, dry_run = project.opbuild("status"), project.opbuild("all", "--dry-run")
    result = project.opbuild("all")
    assert status.steps("stale") == result.ran == ["op:Resampler", "verify:Resampler"]
    assert status.reasons == dry_run.reasons
    reason = f"{USER_OPS}/resampler/Resampler.h changed"
    assert status.reasons["op:Resampler"] == result.reasons["op:Resampler"] == reason
    assert status.calls == dry_run.calls == []
    assert len(result.calls) == 1
    assert project.scaled("resampler", "resample") == 3


@STYLES.one_by_default
def test_a_sources_op_in_the_tree_leaves_the_wheel_alone(project):
    source = ops.scale_op("Twice", "kFactor", '#include "contrib/twice.h"\n')
    project.write("tree/contrib/twice.cc", source)
    project.write("tree/contrib/twice.h", "constexpr float kFactor = 2;\n")
    project.edit("opbuild.toml", "[ops.", '[ops.Twice]\nsources = ["tree/contrib/*.cc"]\n[ops.')
    assert project.opbuild("all").ran == ["op:Twice", "verify:Twice"]


@STYLES.one_by_default
def test_a_tensorflow_edit_reaches_the_installed_files(project, style):
    assert project.evaluate(ASK_THE_WHEEL.format("answer")) == "41"
    project.edit("tree/tensorflow/core/framework/answer.cc", "41", "42")

    assert project.opbuild("op", "Resample", status=3).codes() == ["tensorflow-stale"]
    assert project.opbuild("op", "Twice").codes("warning") == ["tensorflow-stale"]
    status = project.opbuild("status", "--check", status=1)
    assert status.reasons["build_pip_package"] == "tensorflow/core/framework/answer.cc changed"
    assert status.reasons["install"] == "after build_pip_package"

    result = project.opbuild("all")
    assert set(result.ran) == {
        *("build_pip_package", "install"),
        *("op:Resampler", "verify:Resampler", "op:Twice", "verify:Twice"),
    }
    assert project.evaluate(ASK_THE_WHEEL.format("answer")) == "42"
    venv = project.root / ".opbuild/venv"
    assert list(venv.glob(f"lib/*/site-packages/tensorflow_cpu-{style.release}.dist-info"))


@STYLES.one_by_default
def test_an_op_that_is_no_longer_declared_is_cleaned_away(project):
    project.edit("opbuild.toml", '[ops.Twice]\nsources = ["tree/contrib/*.cc"]\n', "")
    for name in ("twice.cc", "twice.h"):
        (project.root / "tree/contrib" / name).unlink()
    assert project.opbuild("all").ran == ["clean"]
    made = {path.name for path in (project.root / "build").rglob("*.[sp][oy]")}
    assert made == {"Resampler.so", "resampler.py"}


def test_a_changed_abi_makes_the_wheel_stale_and_reaches_the_compiler(project, style):
    old, new = style.release.abi, 1 - style.release.abi
    setting = ("--set", f"build.cxx11_abi={new}")
    status = project.opbuild("status", *setting)
    assert status.reasons["build_pip_package"] == f"cxx11_abi changed from {old} to {new}"
    assert "op:Resampler" in status.steps("stale")
    for target in ("user_ops:user_ops_op_lib", "user_ops/resampler:Resampler.so"):
        query = f'mnemonic("CppCompile", //tensorflow/core/{target})'
        commands = project.plain("bazel", *setting, "aquery", query).stdout
        assert f"-D_GLIBCXX_USE_CXX11_ABI={new}" in commands
        assert f"-D_GLIBCXX_USE_CXX11_ABI={old}" not in commands


def test_a_changed_rc_file_makes_the_wheel_stale(project):
    rc = project.write("tree/.bazelrc.user", "build --copt=-g\n")
    assert project.opbuild("status").reasons["build_pip_package"] == ".bazelrc.user is new"
    rc.unlink()


@STYLES.one_by_default
def test_a_bazel_failure_shows_the_first_error_and_keeps_the_library(project):
    library = project.root / "build/Resampler.so"
    good = library.read_bytes()
    project.edit(f"{OWN_PACKAGE}/Resampler.h", "= 3", "= undeclared")
    result = project.opbuild("op", "Resampler", status=1)
    first_line = result.finding("build-failed").splitlines()[1]
    assert "Resampler.h:1:" in first_line
    assert "undeclared" in first_line
    assert "log: " + str(project.root / ".opbuild/logs/op-Resampler.log") in result.stderr
    assert library.read_bytes() == good
    project.edit(f"{OWN_PACKAGE}/Resampler.h", "= undeclared", "= 3")


def test_bazel_passes_its_status_through(project):
    assert project.plain("bazel", "query", "//no/such:target").returncode == 7


@STYLES.one_by_default
def test_built_in_ops(project, style):
    """One wheel holds an op for each link that can be missing."""
    core = "tree/tensorflow/core"
    defined = ("IntMatMul", "NoKernel", "Skipped", "Hidden")
    project.write(f"{core}/ops/math_ops.cc", ops.PRELUDE + "".join(map(ops.definition, defined)))
    kernels = "".join(ops.kernel(name) for name in defined if name != "NoKernel")
    project.write(f"{core}/kernels/math.cc", ops.PRELUDE + ops.kernel_class("5") + kernels)
    project.edit(f"{core}/BUILD", "srcs = [],", 'srcs = ["kernels/math.cc"],')
    for name, visibility in (("Skipped", "SKIP"), ("Hidden", "HIDDEN")):
        text = f'op {{ graph_op_name: "{name}" visibility: {visibility} }}'
        project.write(f"{core}/api_def/base_api/api_def_{name}.pbtxt", text)
    tables = """
        [ops.IntMatMul]
        builtin = true
        python_api = ["tf.int_mat_mul", "tf.raw_ops.IntMatMul"]
        [ops.Misnamed]
        builtin = true
        provides = ["IntMatMul"]
        python_api = ["tf.intmatmul"]
        [ops.Broken]
        builtin = true
        provides = ["IntMatmul", "NoKernel", "Skipped"]
        [ops.Hidden]
        builtin = true
        python_api = ["tf.hidden"]
    """
    config = (project.root / "opbuild.toml").read_text().partition("[ops.")[0]
    project.write("opbuild.toml", config + tables)

    result = project.opbuild("all", status=3)

    assert result.states["verify:IntMatMul"] == "ran"
    assert "Use tf.int_mat_mul" in result.finding("python-name", "tf.intmatmul")
    assert "It has IntMatMul" in result.finding("op-missing", "definition is missing")
    assert "NoKernel" in result.finding("kernel-missing", "kernel is missing")
    assert "Skipped" in result.finding("python-name", "wrapper is missing")
    assert "tf.raw_ops.Hidden" in result.finding("python-name", "export is missing")
    assert len(result.codes()) == 5
    assert project.evaluate("import tensorflow as tf; print(float(tf.int_mat_mul(1.)))") == "5.0"


def test_clean_leaves_only_what_was_the_users(project):
    project.opbuild("clean")
    left = {path.name for path in project.root.iterdir()} - {"build"}
    assert left == {"opbuild.toml", "opbuild.lock", "tree"}
    assert not (project.root / "tree/.tf_configure.bazelrc").exists()
    assert (project.root / "tree/.tf_configure.bazelrc.backup").exists()
