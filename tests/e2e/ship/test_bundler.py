"""`Bundler` on small C libraries, with the real loader and patchelf. No TensorFlow is needed."""

import shutil
import sys
from types import SimpleNamespace

import pytest

from opbuild.engine import disk
from opbuild.engine.api import World, query
from opbuild.model import TensorFlow
from opbuild.steps.dist.bundling import Bundler
from opbuild.steps.dist.dependencies import DependencyFinder
from opbuild.tools.python.own_tools import PackagingTools
from opbuild.tools.python.unpacked_wheel import UnpackedWheel
from support.toolbox import call


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def link(root, output, source, *flags):
    (root / output).parent.mkdir(parents=True, exist_ok=True)
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-xnone", *flags, "-o", output]
    call(*command, input=source, cwd=root)


def bundle(root, members):
    """Put built libraries into a wheel's folder, at the given paths. Then delete the project."""
    wheel = UnpackedWheel.create(root.with_name("wheel"), "my-ops", "1", "")
    for built, member in members.items():
        wheel.add(member, root / built)
    copies = {root / built: wheel.folder / member for built, member in members.items()}
    job = SimpleNamespace(world=World(root), run=query, gate=disk)
    tensorflow = TensorFlow("2.22.0", root / "site-packages/tensorflow", root, (), (), 1, False)
    finder = DependencyFinder(tensorflow, copies, job)
    bundler = Bundler(finder, PackagingTools(job.world, query), job, root.with_name("staged"))
    bundler.prepare(copies, wheel)
    bundler.add_run_paths(wheel)
    shutil.rmtree(root)
    return wheel


def value_of(library):
    code = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).val())"
    return int(call(sys.executable, "-c", code, library, cwd="/"))


@pytest.mark.parametrize(
    "flags",
    [
        ["build/libbase.so"],
        ["-Lbuild", "-lbase", "-Wl,-rpath,$ORIGIN"],
        ["-Lbazel-bin", "-lbase", "-Wl,-rpath,$ORIGIN/../bazel-bin"],
    ],
    ids=["by path", "by name", "through a copy"],
)
@pytest.mark.parametrize("base", ["my_ops.ops/new/Base.so", "my_ops/core/_base.so"])
def test_another_op_library_is_found_in_the_wheel_and_not_copied(root, flags, base):
    link(root, "build/libbase.so", "int base() { return 7; }")
    shutil.copytree(root / "build", root / "bazel-bin")
    link(root, "build/Top.so", "int base(); int val() { return base(); }", *flags)
    wheel = bundle(root, {"build/libbase.so": base, "build/Top.so": "my_ops.ops/new/Top.so"})
    assert value_of(wheel.folder / "my_ops.ops/new/Top.so") == 7
    assert not root.with_name("staged").exists()


def test_op_libraries_with_one_file_name_are_told_apart(root):
    link(root, "a/_ops.so", "int a() { return 3; }")
    link(root, "b/_ops.so", "int b() { return 5; }")
    source = "int a(), b(); int val() { return a() * b(); }"
    link(root, "c/_ops.so", source, "a/_ops.so", "b/_ops.so")
    wheel = bundle(root, {f"{name}/_ops.so": f"my_ops/{name}/_ops.so" for name in "abc"})
    assert value_of(wheel.folder / "my_ops/c/_ops.so") == 15
