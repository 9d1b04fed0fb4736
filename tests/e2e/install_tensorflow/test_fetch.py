"""`fetch` and --offline for a tree: its clone, its Bazel and its repositories."""

import hashlib
import platform
import shutil
from contextlib import ExitStack, contextmanager

import pytest

from support import ops, standin, toolbox
from support.offline import missing, network
from support.project import Project
from support.small_wheels import SmallRelease
from support.source_tree import RULE
from support.toolbox import BAZEL, OLD, call

pytestmark = pytest.mark.venv

GIT = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com")
DOWNLOAD = """
def _download(ctx):
    ctx.download("{url}/" + ctx.attr.file, ctx.attr.file, sha256 = ctx.attr.sha256)
    ctx.file("BUILD", "cc_library(name = 'lib', hdrs = glob(['*.h']), includes = ['.'], " +
                      "visibility = ['//visibility:public'])")

download = repository_rule(_download, attrs = {{"file": attr.string(), "sha256": attr.string()}})
"""
HEADERS = {"for_wheel": "", "for_op": "constexpr float kDownloaded = 3;\n"}
FACTOR = """
#include "for_op.h"
#ifdef __SSE4_2__
constexpr float kFactor = kDownloaded * 10;
#else
constexpr float kFactor = kDownloaded;
#endif
"""


def serve_bazel(served):
    machine = platform.machine().replace("aarch64", "arm64")
    path = served / f"{BAZEL}/bazel-{BAZEL}-linux-{machine}"
    toolbox.bazel(BAZEL, path, served.parent / "bazel-root")
    path.with_name(f"{path.name}.sha256").write_text(hashlib.sha256(path.read_bytes()).hexdigest())
    return path


def serve_tree(served, address, style, release):
    """Serve a tree with two repositories to download: one for the wheel and one for an op."""
    tree = standin.make(served / "upstream", style, release)
    rc = tree / ".bazelrc"
    rc.write_text(rc.read_text().replace("--repository_disable_download", "--repository_cache="))
    (tree / "download.bzl").write_text(DOWNLOAD.format(url=address))
    with (tree / "WORKSPACE").open("a") as workspace:
        workspace.write('load("//:download.bzl", "download")\n')
        for name, text in HEADERS.items():
            (served / f"{name}.h").write_text(text)
            digest = hashlib.sha256(text.encode()).hexdigest()
            workspace.write(f'download(name = "{name}", file = "{name}.h", sha256 = "{digest}")\n')
    core = tree / "tensorflow/core/BUILD"
    core.write_text(core.read_text().replace('["@official//', '["@for_wheel//:lib", "@official//'))
    for words in (["init"], ["add", "."], ["commit", "-m", "Release"], ["tag", "v1"]):
        call(*GIT, *words, cwd=tree)
    call(*GIT, "update-server-info", cwd=tree)


def patch_that_adds(files):
    text = ""
    for name, content in files.items():
        lines = content.splitlines()
        text += f"--- /dev/null\n+++ b/{name}\n@@ -0,0 +1,{len(lines)} @@\n"
        text += "".join(f"+{line}\n" for line in lines)
    return text


@contextmanager
def tree_project(tmp_path, style, release, tables=""):
    """Yield a project that has only a config, and a function that cuts the network."""
    project = Project(tmp_path)
    with ExitStack() as online:
        served, address = online.enter_context(network(project, release))
        bazel = serve_bazel(served)
        serve_tree(served, address, style, release)
        project.write(
            "opbuild.toml",
            f'[tensorflow]\nsource = "tree"\ngit = "{address}/upstream/.git"\nref = "v1"\n'
            f'python = "{release.base_python}"\n{tables}',
        )
        try:
            yield project, online.close
        finally:
            if (project.root / "tree/WORKSPACE").exists():
                call(bazel, "shutdown", cwd=project.root / "tree")


@pytest.mark.bazel
def test_a_tree_says_what_it_lacks_and_builds_once_that_is_fetched(tmp_path):
    release = SmallRelease.make(tmp_path)
    with tree_project(tmp_path, "wheel", release) as (project, cut_the_network):
        assert "v1 of http://127.0.0.1" in missing(project)
        project.opbuild("doctor")
        assert "the package numpy" in missing(project)

        fetched = project.opbuild("fetch")
        assert all(not step["actions"] for step in fetched.document["steps"])
        assert not list(project.root.glob(".opbuild/venv/lib/*/site-packages/tensorflow"))
        cut_the_network()

        (wheel,) = tmp_path.glob("cache/*/wheels/*/termcolor-*")
        aside = shutil.move(wheel, tmp_path)
        result = project.opbuild("all", "--offline", status=1)
        assert "the package termcolor" in result.finding("download-failed")
        assert not any(" build " in call for call in result.calls)
        shutil.move(aside, wheel)

        project.write("tree/op/BUILD", 'alias(name = "op.so", actual = "@for_op//:lib")')
        result = project.opbuild("all", "--offline", "--set", "ops.Op.target=//op:op.so", status=1)
        assert "the repository for_op" in result.finding("download-failed")
        assert not result.actions("build_pip_package")

        assert "install" in project.opbuild("all", "--offline").ran
        assert project.opbuild("all").calls == []


def test_a_bazel_that_was_not_fetched_is_a_missing_tool(project):
    standin.lay_out(project.root / "tree", "script", {"BAZEL_VERSION": "5.3.0"})
    project.write("opbuild.toml", '[ops.Op]\ntarget = "//:op.so"\nworkspace = "tree"\n')
    result = project.opbuild("all", "--offline", status=4, env={"PATH": "/usr/bin:/bin"})
    assert "opbuild fetch" in result.finding("tool-missing", "Bazel 5.3.0")


@pytest.mark.full
@pytest.mark.bazel
@pytest.mark.tensorflow
def test_from_a_config_and_a_patch_to_a_verified_op_without_a_network(tmp_path):
    tables = 'patches = ["op.patch"]\n[build]\ncpu = "nehalem"\ncxx11_abi = 0\n'
    tables += '[ops.Resampler]\ntarget = "//resampler:Resampler.so"\n'
    with tree_project(tmp_path, "script", OLD, tables) as (project, cut_the_network):
        files = {
            "resampler/BUILD": RULE.replace("srcs =", 'deps = ["@for_op//:lib"],\n    srcs ='),
            "resampler/Resampler.h": FACTOR,
            "resampler/Resampler.cc": ops.scale_op(
                "Resample", "kFactor", '#include "Resampler.h"\n'
            ),
        }
        project.write("op.patch", patch_that_adds(files))
        project.opbuild("fetch")
        cut_the_network()

        assert "verify:Resampler" in project.opbuild("all", "--offline").ran
        assert project.scaled("resampler", "resample") == 30
        assert project.record("build/Resampler.so")["cpu"] == "nehalem"
