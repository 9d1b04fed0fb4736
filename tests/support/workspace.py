"""Bazel rules of our own, which need no download on any Bazel."""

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
_LOCAL_REPOSITORY = """
def _link(ctx):
    for each in ctx.workspace_root.get_child(ctx.attr.path).readdir():
        ctx.symlink(each, each.basename)

local_repository = repository_rule(_link, attrs = {"path": attr.string()})
"""
# From Bazel 7 the sandbox has a /tmp of its own, and TensorFlow may lie below the real one.
_SEE_TMP = "build --sandbox_add_mount_pair=/tmp"
OFFLINE = {
    "4.2.2": "--experimental_repository_disable_download",
    "6.5.0": "--experimental_repository_disable_download",
    "7.7.1": "--repository_disable_download --noenable_bzlmod",
    "9.0.0": "--repository_disable_download --registry=file://%workspace%/stubs/none "
    "--lockfile_mode=off --override_repository=bazel_tools=%workspace%/stubs/tools "
    "--host_platform=//:host",
}


def offline(version):
    """The files of a workspace in which this Bazel downloads nothing."""
    files = {
        "rules.bzl": RULES,
        ".bazelrc": f"common {OFFLINE[version]}\n{_SEE_TMP}\n",
        ".bazelignore": "stubs\n.opbuild\n",
    }
    if version == "9.0.0":
        files["stubs/tools/MODULE.bazel"] = 'module(name = "bazel_tools")'
        files["stubs/tools/tools/build_defs/repo/BUILD"] = ""
        files["stubs/tools/tools/build_defs/repo/local.bzl"] = _LOCAL_REPOSITORY
    return files
