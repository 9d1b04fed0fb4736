"""An op library that links another op library of the project."""

import os

import pytest

from support import ops, prebuilt
from support.checkpoint import Checkpoint
from support.project import Project
from support.toolbox import OLD, call
from support.two_tensorflows import install, members, wheel_of

pytestmark = [pytest.mark.tensorflow, pytest.mark.full, pytest.mark.xdist_group("linked")]

# The two ops share a variable, so a second copy of the linked library would change the results.
COUNTER = "static int calls = 0;\nint next_call() { return ++calls; }\n"
TABLES = """\
libs = ["pkg/base/_other.so"]
output = "pkg/_scale.so"
module = "pkg.scale"

[ops.Other]
sources = ["other.cc", "counter.c"]
output = "pkg/base/_other.so"
module = "pkg.other"
"""
CALLS = """
from pkg import {}
print(float(scale.scale(1.0)), float(other.other(1.0)), scale.__all__, other.__all__)
"""
EXPECTED = "10.0 2.0 ['scale', 'Scale'] ['other', 'Other']\n"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("linked"))
    source = "int next_call();\nint val() { return 10 * next_call(); }\n"
    prebuilt.declare(project, source, keys=TABLES)
    project.write("other.cc", ops.scale_op("Other", "next_call()", 'extern "C" int next_call();\n'))
    project.write_all({"counter.c": COUNTER, "pkg/__init__.py": "", "pkg/base/__init__.py": ""})
    with Checkpoint(project, project.opbuild("all")) as checkpoint:
        yield checkpoint


@pytest.fixture
def project(built):
    return built.restore()


def run(code, folder):
    return call(OLD.python, "-c", code, env=os.environ | {"PYTHONPATH": str(folder)}, cwd="/")


def assert_both_work_in_any_order(folder):
    for order in ("scale, other", "other, scale"):
        assert run(CALLS.format(order), folder) == EXPECTED
    by_hand = f"import tensorflow as tf; tf.load_op_library({str(folder / 'pkg/_scale.so')!r})"
    assert run(by_hand + CALLS.format("other, scale"), folder) == EXPECTED


def test_each_module_has_only_its_own_ops(built, project):
    assert built.result.document["findings"] == []
    assert_both_work_in_any_order(project.root)


def test_the_wheel_has_one_copy_of_each_library(project, tmp_path):
    wheel = wheel_of(project.opbuild("dist"))
    libraries = sorted(name for name in members(wheel) if ".so" in name)
    assert libraries == ["pkg/_scale.so", "pkg/base/_other.so"]
    site = install(wheel, OLD, tmp_path / "site")
    project.opbuild("clean")
    assert_both_work_in_any_order(site)


def test_an_edit_to_the_linked_library_makes_the_others_check_stale(project):
    project.write("counter.c", "int next_call() { return 1; }\n")
    project.opbuild("check", "Scale")
    assert project.opbuild("check", "Scale").states["check:Scale"] == "fresh"
    project.write("counter.c", COUNTER)
    assert "result-differs" in project.opbuild("check", "Scale", status=3).codes()


def test_a_link_that_libs_does_not_name_is_refused_with_a_fix_that_works(project):
    flags = '["-Lpkg/base", "-l:_other.so", "-Wl,-rpath,$ORIGIN/base", '
    project.edit("opbuild.toml", 'libs = ["pkg/base/_other.so"]\n', "")
    project.edit("opbuild.toml", "linkopts = [", f"linkopts = {flags}")
    project.edit("opbuild.toml", '"-Lpkg/base"', '"-Wl,--no-as-needed", "-Lpkg/base"')
    finding = project.opbuild("all", status=3).finding("op-duplicate")
    assert "name Other's file in `libs` of [ops.Scale]" in finding
    project.edit("opbuild.toml", "linkopts = [", 'libs = ["pkg/base/_other.so"]\nlinkopts = [')
    project.opbuild("all")
