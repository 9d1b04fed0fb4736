"""A project that builds TensorFlow from the stand-in tree, in either wheel style."""

from contextlib import contextmanager
from dataclasses import dataclass

from support import ops, standin, toolbox
from support.matrix import matrix
from support.project import Project
from support.toolbox import NEW, OLD, call

RULE = """
load("//tensorflow:tensorflow.bzl", "tf_custom_op_library")

tf_custom_op_library(
    name = "Resampler.so",
    srcs = ["Resampler.cc", "Resampler.h"],
)
"""
CONFIG = """
[tensorflow]
source = "tree"
python = "{python}"

[build]
cxx11_abi = {abi}
ram = "4GB"
jobs = 2

[ops.Resampler]
target = "//{package}:Resampler.so"
provides = ["Resample"]
"""


@dataclass(frozen=True)
class Style:
    """One of the two ways in which a TensorFlow tree makes its wheel."""

    name: str
    release: toolbox.Release
    target: str
    is_git: bool


SCRIPT = Style("script", OLD, "build_pip_package", is_git=True)
WHEEL = Style("wheel", NEW, "wheel", is_git=False)
STYLES = matrix("style", {each.name: each for each in (SCRIPT, WHEEL)}, slower=WHEEL)


@contextmanager
def tree_project(style, package, tmp_path_factory):
    """Yield a project, not yet built, whose Resampler op is in this Bazel package of its tree."""
    project = Project(tmp_path_factory.mktemp("source"))
    project.use_wheelhouse(style.release)
    tree = standin.make(project.root / "tree", style.name, style.release)
    bazel = toolbox.bazel(toolbox.BAZEL, project.bin / "bazel", tmp_path_factory.mktemp("bazel"))
    if style.is_git:
        call("git", "init", "--quiet", tree)
        author = ("-c", "user.name=opbuild", "-c", "user.email=", "-c", "commit.gpgsign=false")
        call("git", *author, "commit", "--allow-empty", "--message=Start", cwd=tree)

    source = ops.scale_op("Resample", "kFactor", '#include "Resampler.h"\n')
    project.write(f"tree/{package}/Resampler.cc", source)
    project.write(f"tree/{package}/Resampler.h", "constexpr float kFactor = 2;\n")
    with (tree / package / "BUILD").open("a") as build_file:
        build_file.write(RULE)
    config = CONFIG.format(python=style.release.base_python, abi=style.release.abi, package=package)
    project.write("opbuild.toml", config)
    try:
        yield project
    finally:
        call(bazel, "shutdown", cwd=tree)
    toolbox.empty(project.root.parent)  # It has a venv and a wheel, of over a gigabyte.
