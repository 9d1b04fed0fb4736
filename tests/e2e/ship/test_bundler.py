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
from opbuild.steps.dist.external import ExternalFolders
from opbuild.tools.python.own_tools import PackagingTools
from opbuild.tools.python.unpacked_wheel import UnpackedWheel
from support.toolbox import call

SITE = "lib/python3.11/site-packages"
TOP = {"build/Top.so": "my_ops.ops/default/Top.so"}
CALLS_TWO = "int two(); int val() { return two(); }"


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def link(root, output, source, *flags):
    (root / output).parent.mkdir(parents=True, exist_ok=True)
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-xnone", *flags, "-o", output]
    call(*command, input=source, cwd=root)


def bundle(root, members, external=(), *, is_for_this_machine=False):
    """Put built libraries into a wheel's folder, at the given paths. Then delete the project."""
    wheel = UnpackedWheel.create(root.with_name("prefix") / SITE, "my-ops", "1", "")
    for built, member in members.items():
        wheel.add(member, root / built)
    copies = {root / built: wheel.folder / member for built, member in members.items()}
    job = SimpleNamespace(world=World(root), run=query, gate=disk)
    tensorflow = TensorFlow("2.22.0", root / SITE / "tensorflow", root, (), (), 1, False)
    finder = DependencyFinder(tensorflow, copies, external, job)
    folders = ExternalFolders([root / SITE], is_for_this_machine)
    tools = PackagingTools(job.world, query)
    bundler = Bundler(finder, folders, tools, job, root.with_name("staged"))
    bundler.prepare(copies, wheel)
    bundler.copy_dependencies(wheel)
    bundler.add_run_paths(wheel)
    shutil.rmtree(root)
    return wheel


def carried(wheel):
    return sorted(path.name.partition("-")[0] for path in wheel.folder.glob("*.libs/*"))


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
    assert carried(wheel) == []


def test_op_libraries_with_one_file_name_are_told_apart(root):
    link(root, "a/_ops.so", "int a() { return 3; }")
    link(root, "b/_ops.so", "int b() { return 5; }")
    source = "int a(), b(); int val() { return a() * b(); }"
    link(root, "c/_ops.so", source, "a/_ops.so", "b/_ops.so")
    wheel = bundle(root, {f"{name}/_ops.so": f"my_ops/{name}/_ops.so" for name in "abc"})
    assert value_of(wheel.folder / "my_ops/c/_ops.so") == 15


def link_with_two_and_one(root, folder, name="libtwo.so.2"):
    """Link Top.so with a library in `folder`, which needs libone.so in the same folder."""
    link(root, f"{folder}/libone.so", "int one() { return 1; }")
    flags = [f"-L{folder}", "-lone", f"-Wl,-soname,{name},-rpath,$ORIGIN"]
    link(root, f"{folder}/{name}", "int one(); int two() { return 2 * one(); }", *flags)
    link(root, "build/Top.so", CALLS_TWO, f"{folder}/{name}", f"-Wl,-rpath,{root / folder}")


def test_dependencies_are_carried_without_auditwheel(root):
    link_with_two_and_one(root, "vendor")
    wheel = bundle(root, TOP)
    assert carried(wheel) == ["libone", "libtwo"]
    assert value_of(wheel.folder / TOP["build/Top.so"]) == 2
    assert wheel.members_naming(root) == []


def test_a_carried_library_finds_the_op_library_that_it_links(root):
    link(root, "build/Base.so", "int base() { return 7; }")
    link(root, "libtwo.so", "int base(); int two() { return 2 * base(); }", "build/Base.so")
    link(root, "build/Top.so", CALLS_TWO, "-L.", "-ltwo", f"-Wl,-rpath,{root}")
    wheel = bundle(root, {**TOP, "build/Base.so": "my_ops/_base.so"})
    assert carried(wheel) == ["libtwo"]
    assert value_of(wheel.folder / TOP["build/Top.so"]) == 14


@pytest.mark.parametrize("folder", ["lib", f"{SITE}/maths/lib"])
def test_an_external_library_is_found_where_its_package_installs_it(root, folder):
    link_with_two_and_one(root, folder)
    shutil.copytree(root / "lib", root.with_name("prefix") / "lib")
    wheel = bundle(root, TOP, ["libtwo.so.*"])
    assert carried(wheel) == []
    assert value_of(wheel.folder / TOP["build/Top.so"]) == 2
    assert wheel.members_naming(root) == []


@pytest.mark.parametrize("is_for_this_machine", [True, False])
def test_only_a_wheel_for_this_machine_keeps_an_external_librarys_folder(root, is_for_this_machine):
    link_with_two_and_one(root, root.with_name("opt"))
    wheel = bundle(root, TOP, ["libtwo.so.2"], is_for_this_machine=is_for_this_machine)
    assert bool(wheel.members_naming(root.with_name("opt"))) == is_for_this_machine
    if is_for_this_machine:
        assert value_of(wheel.folder / TOP["build/Top.so"]) == 2


@pytest.mark.parametrize("installed", ["nvidia/cublas/lib", "nvidia/cu13/lib"])
def test_cublas_is_left_out_and_found_in_pips_folders(root, installed):
    """The library has only cuBLAS's name, because the real one takes 500 MB."""
    link_with_two_and_one(root, "cuda/lib64", "libcublas.so.12")
    shutil.copytree(root / "cuda/lib64", root.with_name("prefix") / SITE / installed)
    wheel = bundle(root, TOP)
    assert carried(wheel) == []
    assert value_of(wheel.folder / TOP["build/Top.so"]) == 2
