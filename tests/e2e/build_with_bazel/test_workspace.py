"""A `target` in the user's own workspace, which finds TensorFlow by the usual variables."""

import os

import pytest

from support import no_op, ops, toolbox
from support.toolbox import OLD, call
from support.workspace import OFFLINE, offline

pytestmark = [pytest.mark.bazel, pytest.mark.tensorflow]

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


@pytest.mark.full
@pytest.mark.parametrize("version", OFFLINE)
def test_a_target_in_the_users_workspace(project, tmp_path, request, version):
    bazel = toolbox.bazel(version, project.bin / "bazel", tmp_path / "bazel-root")
    files = {
        "BUILD": BUILD,
        **offline(version),
        "op.cc": ops.scale_op("Scale", "Factor()", "float Factor();\n"),
        "../helper/BUILD": 'exports_files(["factor.cc"])',
        "../helper/factor.cc": "float Factor() { return 2; }",
    }
    if version == "9.0.0":
        files |= {"MODULE.bazel": MODULE, "../helper/MODULE.bazel": 'module(name = "helper")'}
    else:
        files |= {"WORKSPACE": WORKSPACE, "../helper/WORKSPACE": ""}
    for name, text in files.items():
        project.write(name, text)
    tables = '[bazel]\ndisk_cache = "../disk"\n[ops.Scale]\ntarget = "//:scale"\nworkspace = "."'
    project.configure(OLD, tables)
    request.addfinalizer(lambda: call(bazel, "shutdown", cwd=project.root))

    assert project.opbuild("all").actions("op:Scale") == {"local": 1}
    again = project.opbuild("all")
    # Bazel 9 does not say what a repository rule declares, so it is asked.
    assert (again.ran, len(again.calls)) == ([], int(version == "9.0.0"))
    if version != "9.0.0":
        no_op.assert_fingerprint_is_complete(project, "all")
    # With its size and mtime kept, which a warm Bazel 4 would miss by itself.
    before = (project.root / "../helper/factor.cc").stat()
    project.edit("../helper/factor.cc", "2", "3")
    os.utime(project.root / "../helper/factor.cc", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.opbuild("op", "Scale").reasons["op:Scale"] == "the repository helper changed"
    assert project.scaled("scale", "scale") == 3

    cleaned, built = (c for c in project.opbuild("all", "--clean").calls if "_rc" in c)
    assert cleaned.endswith(" clean")
    assert [word for word in built.split() if "disk_cache" in word][-1] == "--disk_cache="
    assert project.scaled("scale", "scale") == 3

    project.edit("../helper/factor.cc", "3", "2")
    earlier = project.opbuild("all", env={"OPBUILD_CACHE_DIR": str(tmp_path / "empty")})
    assert earlier.actions("op:Scale") == {"disk_cache": 1}
    assert "Bazel's actions: 1 from the disk cache." in earlier.stderr
