"""A `target` in the user's own workspace, which finds TensorFlow by the usual variables.

It has a rule of its own, so it needs no download on any Bazel.
"""

import os

import pytest

from support import ops, toolbox
from support.toolbox import OLD, call

pytestmark = [pytest.mark.bazel, pytest.mark.tensorflow]

RULES = """
def _flags(ctx):
    env = ctx.os.environ
    flags = ["-I" + env["TF_HEADER_DIR"], "-std=" + env["TF_CPLUSPLUS_VER"], "-DNDEBUG", "-w"]
    flags += ["-D_GLIBCXX_USE_CXX11_ABI=" + env["TF_CXX11_ABI_FLAG"]]
    flags += ["-L" + env["TF_SHARED_LIBRARY_DIR"], "-l:" + env["TF_SHARED_LIBRARY_NAME"]]
    ctx.file("BUILD", "")
    ctx.file("flags.bzl", "FLAGS = %r" % flags)

tensorflow_flags = repository_rule(_flags)

def _op(ctx):
    output = ctx.actions.declare_file(ctx.attr.name + "/op.so")
    sources = [each.path for each in ctx.files.srcs]
    ctx.actions.run(
        executable = "g++",
        arguments = ["-shared", "-fPIC", "-o", output.path] + sources + ctx.attr.flags,
        inputs = ctx.files.srcs,
        outputs = [output],
        use_default_shell_env = True,
    )
    return DefaultInfo(files = depset([output]))

op = rule(_op, attrs = {"srcs": attr.label_list(allow_files = True), "flags": attr.string_list()})
"""
BUILD = """
load("@tf//:flags.bzl", "FLAGS")
load(":rules.bzl", "op")

platform(name = "host")
op(name = "scale", srcs = ["op.cc", "@helper//:factor.cc"], flags = FLAGS)
"""
WORKSPACE = """
load("//:rules.bzl", "tensorflow_flags")
tensorflow_flags(name = "tf")
local_repository(name = "helper", path = "../helper")
"""
MODULE = """
use_repo_rule("//:rules.bzl", "tensorflow_flags")(name = "tf")
bazel_dep(name = "helper")
local_path_override(module_name = "helper", path = "../helper")
"""
OFFLINE = {
    "4.2.2": "--experimental_repository_disable_download",
    "6.5.0": "--experimental_repository_disable_download",
    "7.7.1": "--repository_disable_download --noenable_bzlmod",
    "9.0.0": "--repository_disable_download --registry=file://%workspace%/stubs/none "
    "--lockfile_mode=off --override_repository=bazel_tools=%workspace%/stubs/tools "
    "--host_platform=//:host",
}


@pytest.mark.parametrize(
    "version",
    [pytest.param(each, marks=[] if each == "7.7.1" else pytest.mark.full) for each in OFFLINE],
)
def test_a_target_in_the_users_workspace(project, tmp_path, request, version):
    bazel = toolbox.bazel(version, project.bin / "bazel", tmp_path / "bazel-root")
    files = {
        "BUILD": BUILD,
        "rules.bzl": RULES,
        ".bazelrc": f"common {OFFLINE[version]}\n",
        ".bazelignore": "stubs\n.opbuild\n",
        "op.cc": ops.scale_op("Scale", "Factor()", "float Factor();\n"),
        "../helper/BUILD": 'exports_files(["factor.cc"])',
        "../helper/factor.cc": "float Factor() { return 2; }",
    }
    if version == "9.0.0":
        files |= {"MODULE.bazel": MODULE, "../helper/MODULE.bazel": 'module(name = "helper")'}
        files |= {"stubs/tools/MODULE.bazel": 'module(name = "bazel_tools")'}
    else:
        files |= {"WORKSPACE": WORKSPACE, "../helper/WORKSPACE": ""}
    for name, text in files.items():
        project.write(name, text)
    project.configure(OLD, '[ops.Scale]\ntarget = "//:scale"\nworkspace = "."')
    request.addfinalizer(lambda: call(bazel, "shutdown", cwd=project.root))

    project.opbuild("all")
    assert project.opbuild("all").calls == []
    # With its size and mtime kept, which a warm Bazel 4 would miss by itself.
    before = (project.root / "../helper/factor.cc").stat()
    project.edit("../helper/factor.cc", "2", "3")
    os.utime(project.root / "../helper/factor.cc", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.opbuild("op", "Scale").reasons["op:Scale"] == "the repository helper changed"
    assert project.scaled("scale", "scale") == 3

    cached = ("--set", f"bazel.disk_cache={tmp_path}/disk")
    cleaned, built = (c for c in project.opbuild("all", "--clean", *cached).calls if "_rc" in c)
    assert cleaned.endswith(" clean")
    assert [word for word in built.split() if "disk_cache" in word][-1] == "--disk_cache="
    assert project.scaled("scale", "scale") == 3
