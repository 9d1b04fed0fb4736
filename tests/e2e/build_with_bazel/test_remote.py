"""The wheel and `target` ops through Bazel's remote API, against real servers on loopback."""

import json
import shutil

import pytest

from support import ops, servers, standin, toolbox, workspace
from support.project import Project
from support.standin import USER_OPS
from support.toolbox import OLD, call

pytestmark = [pytest.mark.full, pytest.mark.bazel, pytest.mark.tensorflow]

SECRET = "hunter2"
STEPS = ("build_pip_package", "op:Scale")
CONFIG = f"""
[tensorflow]
source = "tree"
python = "{{python}}"
[build]
cxx11_abi = 0
[bazel]
flags = ["--remote_header=x-token=Bearer {SECRET}"]
[ops.Scale]
target = "//{USER_OPS}/scale:scale.so"
"""
RULE = """
load("//tensorflow:tensorflow.bzl", "tf_custom_op_library")
tf_custom_op_library(name = "scale.so", srcs = ["op.cc"])
"""
# buildbox speaks only to Bazel 9, which has no C++ rules of its own for the stand-in to use.
SMALL_TREE = {
    "MODULE.bazel": 'use_repo_rule("//:rules.bzl", "tensorflow_flags")(name = "tf")',
    "BUILD": 'platform(name = "host")',
    "tensorflow/tools/pip_package/copy.bzl": """
def _copy(ctx):
    (source,) = ctx.files.srcs
    output = ctx.actions.declare_file("wheel_house/" + source.basename)
    ctx.actions.run(
        executable = "/usr/bin/cp",
        arguments = [source.path, output.path],
        inputs = [source],
        outputs = [output],
    )
    return DefaultInfo(files = depset([output]))

copy = rule(_copy, attrs = {"srcs": attr.label_list(allow_files = True)})
""",
    "tensorflow/tools/pip_package/BUILD": """
load(":copy.bzl", "copy")
copy(name = "wheel", srcs = glob(["*.whl"]))
""",
    f"{USER_OPS}/scale/BUILD": """
load("//:rules.bzl", "op")
load("@tf//:flags.bzl", "FLAGS")
op(name = "scale.so", srcs = ["op.cc"], flags = FLAGS)
""",
}


@pytest.fixture
def machine(tmp_path, request):
    """Makes a checkout with caches of its own, and the venv where the others have it."""

    def make(name, version=toolbox.BAZEL):
        (base := tmp_path / name).mkdir()
        project = Project(base)
        project.use_wheelhouse(OLD)
        project.env["OPBUILD_VENV"] = str(tmp_path / "venv")
        project.write("opbuild.toml", CONFIG.format(python=OLD.base_python))
        project.write(f"tree/{USER_OPS}/scale/op.cc", ops.scale_op("Scale"))
        # Its folder is on the actions' PATH, so that is the same on each machine too.
        program = toolbox.bazel(version, tmp_path / "bin/bazel", tmp_path / "bazel-root")
        project.env["PATH"] = f"{program.parent}:{project.env['PATH']}"
        request.addfinalizer(lambda: call(program, "shutdown", cwd=project.root / "tree"))
        if version == toolbox.BAZEL:
            standin.make(project.root / "tree", "script", OLD)
            project.write(f"tree/{USER_OPS}/scale/BUILD", RULE)
        return project

    return make


def assert_no_secret(project, result):
    assert SECRET not in result.stderr + json.dumps(result.document)
    written = (path for path in project.root.parent.rglob("*") if path.is_file())
    holders = {path.name for path in written if SECRET.encode() in path.read_bytes()}
    assert holders <= {"opbuild.toml", "tool-calls"}


@pytest.mark.download
def test_a_second_checkout_is_served_wholly_from_the_remote_cache(machine, tmp_path):
    first, second = machine("first"), machine("second")
    with servers.webdav(tmp_path / "nginx", "ci", SECRET) as port:
        cache = ("--set", f"bazel.remote_cache=http://ci:{SECRET}@127.0.0.1:{port}")
        built = first.opbuild("all", *cache)
        shutil.rmtree(tmp_path / "venv")
        served = second.opbuild("all", "-v", *cache)

        for step in STEPS:
            assert built.actions(step).keys() == {"local"}
            assert served.actions(step) == {"remote_cache": built.actions(step)["local"]}
        assert "from the remote cache." in served.stderr
        assert second.scaled("scale", "scale") == 2
        assert second.record("build/Scale.so") == first.record("build/Scale.so")
        second.opbuild("lock", *cache)
        assert_no_secret(second, served)

        # The same path, and so the same command lines, but another compiler.
        cc = ("--set", f"bazel.cc={tmp_path}/cc/gcc")
        for flags in ("", "-fno-inline"):
            toolbox.script(tmp_path / "cc/gcc", f'exec /usr/bin/gcc {flags} "$@"')
            result = second.opbuild("all", *cache, *cc)
            assert [result.actions(step).keys() for step in STEPS] == [{"local"}] * 2


@pytest.mark.parametrize("scheme", ["http", "grpc"])
def test_an_unreachable_cache_warns_and_the_build_is_local(machine, scheme):
    project = machine("only")
    with servers.closed_port() as port:
        result = project.opbuild("all", "--set", f"bazel.remote_cache={scheme}://127.0.0.1:{port}")
    assert set(result.codes("warning")) == {"cache-unusable"}
    assert [result.actions(step).keys() for step in STEPS] == [{"local"}] * 2
    assert_no_secret(project, result)
    assert project.opbuild("all").document["findings"] == []


@pytest.mark.download
def test_actions_are_really_executed_remotely(machine, tmp_path):
    project = machine("only", "9.0.0")
    for name, text in (workspace.offline("9.0.0") | SMALL_TREE).items():
        project.write(f"tree/{name}", text)
    shutil.copy(OLD.wheel, project.root / "tree/tensorflow/tools/pip_package")
    variables = {
        "TF_HEADER_DIR": OLD.folder / "include",
        "TF_SHARED_LIBRARY_DIR": OLD.folder,
        "TF_SHARED_LIBRARY_NAME": "libtensorflow_framework.so.2",
        "TF_CXX11_ABI_FLAG": OLD.abi,
        "TF_CPLUSPLUS_VER": OLD.standard,
    }
    with (project.root / "tree/.bazelrc").open("a") as rc:
        rc.write("build --spawn_strategy=standalone\n")  # As in every real tree.
        rc.writelines(f"common --repo_env={name}={value}\n" for name, value in variables.items())
    project.edit("opbuild.toml", "[build]", "configure = false\n[build]")

    with servers.closed_port() as port:
        nobody = ("--set", f"bazel.remote_executor=grpc://127.0.0.1:{port}")
        assert "remote executor" in project.opbuild("all", *nobody, status=1).finding(
            "build-failed"
        )
    with servers.executor(tmp_path / "cas", ["/usr", "/lib", "/lib64", OLD.folder]) as port:
        result = project.opbuild("all", "--set", f"bazel.remote_executor=grpc://127.0.0.1:{port}")

    assert [result.actions(step) for step in STEPS] == [{"remote": 1}] * 2
    assert "Bazel's actions: 2 run remotely." in result.stderr
    assert project.scaled("scale", "scale") == 2
    assert_no_secret(project, result)
