"""The whole pipeline on the stand-in tree, with real Bazel, pip and TensorFlow.

A round trip takes a minute, so each wheel style is built once, and each test starts from there.
"""

import hashlib
import shutil
from functools import partial

import pytest
import tomli

from support import no_op, ops, toolbox
from support.checkpoint import Checkpoint
from support.project import Project
from support.source_tree import STYLES, tree_project
from support.standin import USER_OPS
from support.toolbox import call
from support.two_tensorflows import ship

pytestmark = [pytest.mark.bazel, pytest.mark.tensorflow]

OWN_PACKAGE = f"tree/{USER_OPS}/resampler"
TWICE = '[ops.Twice]\nsources = ["tree/contrib/*.cc"]\n'
ASK_THE_WHEEL = """
import ctypes, sysconfig
folder = sysconfig.get_paths()["purelib"] + "/tensorflow/"
ctypes.CDLL(folder + "libtensorflow_framework.so.2")
print(ctypes.CDLL(folder + "core/kernels/libuser_ops.so").tree_{}())
"""


@pytest.fixture(scope="module", params=STYLES)
def style(request):
    return request.param


@pytest.fixture(scope="module")
def built(style, tmp_path_factory):
    """A project after its first `all`, in a tree that its user had configured before."""
    with tree_project(style, f"{USER_OPS}/resampler", tmp_path_factory) as project:
        project.edit("opbuild.toml", 'source = "tree"', 'source = "tree"\nconfigure = true')
        project.write("tree/.tf_configure.bazelrc", "# mine\n")
        project.sources_before_the_build = tree_digest(project)
        result = project.opbuild("all")
        with Checkpoint(project, result) as checkpoint:
            yield checkpoint


@pytest.fixture
def project(built):
    return built.restore()


def builds(result):
    return [call for call in result.calls if call.startswith("bazel") and " build " in call]


def tree_digest(project):
    files = sorted(p for p in (project.root / "tree/tensorflow").rglob("*") if p.is_file())
    return hashlib.sha256(b"".join(bytes(path) + path.read_bytes() for path in files)).hexdigest()


def add_sources_op(project):
    """Put a `sources` op in the tree, and build it."""
    source = ops.scale_op("Twice", "kFactor", '#include "contrib/twice.h"\n')
    project.write("tree/contrib/twice.cc", source)
    project.write("tree/contrib/twice.h", "constexpr float kFactor = 2;\n")
    project.edit("opbuild.toml", "[ops.", f"{TWICE}[ops.")
    return project.opbuild("all")


def test_all_builds_an_op_in_its_own_package(built, project, style):
    result = built.result
    assert result.ran == [
        *("clean", "environment", "configure", "build_pip_package", "install"),
        *("op:Resampler", "verify:Resampler"),
    ]
    (op,) = result.document["libraries"][0]["ops"]
    assert (op["name"], op["python"], op["devices"]) == ("Resample", "resample", ["CPU"])
    assert project.scaled("resampler", "resample") == 2
    assert (project.root / "tree/.tf_configure.bazelrc.backup").read_text() == "# mine\n"
    assert tree_digest(project) == project.sources_before_the_build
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


@pytest.mark.full
def test_a_moved_cache_gives_a_fresh_checkout_the_wheel_and_the_ops(project, style, tmp_path):
    project.opbuild("lock")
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


@pytest.mark.full
def test_a_sources_op_in_the_tree_comes_and_goes_without_a_new_wheel(project):
    assert add_sources_op(project).ran == ["op:Twice", "verify:Twice"]

    project.edit("opbuild.toml", TWICE, "")
    for name in ("twice.cc", "twice.h"):
        (project.root / "tree/contrib" / name).unlink()
    assert project.opbuild("all").ran == ["clean"]
    made = {path.name for path in (project.root / "build").rglob("*.[sp][oy]")}
    assert made == {"Resampler.so", "resampler.py"}


def test_a_tensorflow_edit_reaches_the_installed_files(project, style):
    project.opbuild("lock")
    add_sources_op(project)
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


@pytest.mark.full
def test_a_no_ops_fingerprint_is_complete(project):
    no_op.assert_fingerprint_is_complete(project, "all", "--json")
    no_op.assert_fingerprint_is_complete(project, "op", "Resampler")


def test_a_changed_rc_file_makes_the_wheel_stale(project):
    project.write("tree/.bazelrc.user", "build --copt=-g\n")
    assert project.opbuild("status").reasons["build_pip_package"] == ".bazelrc.user is new"


def test_a_bazel_failure_shows_the_first_error_and_keeps_the_library(project):
    library = project.root / "build/Resampler.so"
    good = library.read_bytes()
    project.edit(f"{OWN_PACKAGE}/Resampler.h", "= 2", "= undeclared")
    result = project.opbuild("op", "Resampler", status=1)
    first_line = result.finding("build-failed").splitlines()[1]
    assert "Resampler.h:1:" in first_line
    assert "undeclared" in first_line
    assert "log: " + str(project.root / ".opbuild/logs/op-Resampler.log") in result.stderr
    assert library.read_bytes() == good


def test_bazel_passes_its_status_through(project):
    assert project.plain("bazel", "query", "//no/such:target").returncode == 7


@pytest.mark.full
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
    assert "similar names: IntMatMul" in result.finding("op-missing", "definition is missing")
    assert "NoKernel" in result.finding("kernel-missing", "kernel is missing")
    assert "Skipped" in result.finding("python-name", "wrapper is missing")
    assert "tf.raw_ops.Hidden" in result.finding("python-name", "export is missing")
    assert len(result.codes()) == 5
    assert project.evaluate("import tensorflow as tf; print(float(tf.int_mat_mul(1.)))") == "5.0"


@pytest.mark.full
def test_a_target_in_the_tree_is_shipped(project, tmp_path):
    python = project.root / ".opbuild/venv/bin/python"
    env = ship(project, tmp_path / "site")
    code = "import resampler; print(float(resampler.resample(1.0)))"
    assert call(python, "-c", code, cwd=tmp_path, env=env) == "2.0\n"


def test_clean_leaves_only_what_was_the_users(project):
    project.opbuild("lock")
    project.opbuild("clean")
    left = {path.name for path in project.root.iterdir()} - {"build"}
    assert left == {"opbuild.toml", "opbuild.lock", "tree"}
    assert not (project.root / "tree/.tf_configure.bazelrc").exists()
    assert (project.root / "tree/.tf_configure.bazelrc.backup").exists()
