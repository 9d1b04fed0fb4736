"""Which files the wheel takes in, read from BUILD files without Bazel."""

import shutil

import pytest

from opbuild.config.load import Options
from opbuild.project.variants import open_variants
from opbuild.steps.plan import Plan, Policy
from support import user_ops_tree
from support.standin import USER_OPS
from support.user_ops_tree import GLOB, REGISTERS, append, declare, owned, ownership, tree_files


@pytest.fixture
def tree(project):
    return user_ops_tree.lay_out(project)


def hazards(project):
    return [
        (h.file.rpartition("/")[2], h.route.certain) for h in ownership(project).shadowed_sources()
    ]


@pytest.mark.parametrize(
    ("srcs", "expected"),
    [
        (GLOB, [("Resampler.cc", True)]),
        ('srcs = glob(include = ["**/*.cc"])', [("Resampler.cc", True)]),
        (
            'srcs = ["fact.cc"] + select({":a": [":Resampler.cc"], ":b": []})',
            [("Resampler.cc", True)],
        ),
        ('srcs = if_cuda(glob(["R*"]))', [("Resampler.cc", True)]),
        ('srcs = glob(["*.cc"], exclude = ["Resampler.cc"])', []),
        ('srcs = glob(["*.cc"], ["Res*"])', []),
        ('srcs = ["fact.cc"]', []),
        ("srcs = LOADED_SOURCES", [("Resampler.cc", False)]),
        ('srcs = glob(["*.cc"], exclude = LOADED)', [("Resampler.cc", False)]),
        ("srcs = ???", []),
    ],
)
def test_what_the_user_ops_rule_takes_in(tree, srcs, expected):
    tree.edit(f"tree/{USER_OPS}/BUILD", GLOB, srcs)
    assert hazards(tree) == expected


def test_a_data_route_does_not_hide_a_linking_one(tree):
    tree.edit(f"tree/{USER_OPS}/BUILD", GLOB, 'srcs = ["fact.cc"], data = [":a"], embed = [":b"]')
    append(tree, USER_OPS, 'cc_library(name = "a", srcs = ["Resampler.cc"])')
    append(tree, USER_OPS, 'cc_library(name = "b", deps = [":a"])')
    assert hazards(tree) == [("Resampler.cc", True)]


def test_a_shared_helper_is_no_hazard_and_stays_the_wheels(tree):
    tree.edit(f"tree/{USER_OPS}/BUILD", GLOB, 'srcs = ["fact.cc", "helper.cc"]')
    tree.edit(f"tree/{USER_OPS}/BUILD", '"Resampler.h"', '"Resampler.h", "helper.cc"')
    tree.write(f"tree/{USER_OPS}/helper.cc", "int helper();")
    assert (hazards(tree), owned(tree)) == ([], {"Resampler.cc", "Resampler.h"})
    tree.write(f"tree/{USER_OPS}/helper.cc", f'#include "{USER_OPS}/Resampler.h"')
    assert owned(tree) == {"Resampler.cc"}


@pytest.fixture
def subpackages(tree):
    tree.write(f"tree/{USER_OPS}/a/a.cc", REGISTERS)
    tree.write(f"tree/{USER_OPS}/a/test_a.py", "")
    tree.write(f"tree/{USER_OPS}/b/b.cc", REGISTERS)
    append(tree, f"{USER_OPS}/a", 'cc_library(name = "lib", srcs = ["a.cc"])')
    append(tree, f"{USER_OPS}/a", 'op_rule(name = "a.so", deps = [":lib"])')
    append(tree, f"{USER_OPS}/b", 'op_rule(name = "b.so", srcs = glob(["*.cc"]))')
    declare(tree, f'target = "//{USER_OPS}/a:a.so"\n[ops.B]\ntarget = "//{USER_OPS}/b:b.so"')
    return tree


def test_a_subpackage_belongs_to_its_op(subpackages):
    assert hazards(subpackages) == []
    assert owned(subpackages) == {"a/BUILD", "a/a.cc", "a/test_a.py", "b/BUILD", "b/b.cc"}


def test_a_subpackage_that_the_wheel_depends_on(subpackages):
    subpackages.edit("tree/tensorflow/core/BUILD", '":user_ops_op_lib"]', f'"//{USER_OPS}/a:lib"]')
    assert hazards(subpackages) == [("a.cc", True)]
    assert owned(subpackages) == {"a/test_a.py", "b/BUILD", "b/b.cc"}


def test_an_op_reads_another_ops_files_only_through_its_deps(subpackages):
    def inputs_of_b():
        files = tree_files(subpackages.root)
        names = files.of_op(files.libraries[-1]).digests
        return {name.removeprefix(f"{USER_OPS}/") for name in names}

    assert inputs_of_b() == {"b/BUILD", "b/b.cc"}
    subpackages.edit(f"tree/{USER_OPS}/b/BUILD", "srcs", f'deps = ["//{USER_OPS}/a:lib"], srcs')
    assert {"a/BUILD", "a/a.cc"} <= inputs_of_b()


def test_build_outputs_are_not_part_of_the_tree(tree):
    def names():
        return set(tree_files(tree.root).of_wheel().digests)

    before = names()
    for name in (".git/index", "tools/__pycache__/a.pyc", "tools/.a.swp", "env/pyvenv.cfg"):
        tree.write(f"tree/{name}", "")
    (tree.root / "tree/out").symlink_to(tree.write("../execroot/main/a.o", "").parent)
    (tree.root / "tree/tools/loop").symlink_to("..")
    (tree.root / "tree/tools/linked").symlink_to(tree.bin)
    assert names() - before == {"tools/linked/cxx"}


def test_a_header_in_an_ops_include_dirs_is_its_own(tree):
    tree.write("tree/mine/op.cc", "#include <k.h>")
    tree.write("tree/mine/include/k.h", "")
    declare(tree, 'sources = ["tree/mine/op.cc"]\ninclude_dirs = ["tree/mine/include"]')
    assert owned(tree) == {"mine/op.cc", "mine/include/k.h"}


def test_the_trees_digest_is_the_same_for_a_project_in_another_folder(tree, tmp_path):
    def digest(root):
        rc = f'build --action_env PYTHON_BIN_PATH="{root}/.opbuild/venv/bin/python"'
        (root / "tree/.tf_configure.bazelrc").write_text(rc)
        return tree_files(root).of_wheel().digest

    assert digest(tree.root) == digest(shutil.copytree(tree.root, tmp_path / "clone"))


def test_variants_with_different_trees_each_read_their_own(tree):
    project = tree
    shutil.copytree(project.root / "tree", project.root / "other")
    (project.root / "other" / USER_OPS / "Resampler.cc").unlink()
    variants = 'a.tensorflow.source = "tree"\nb.tensorflow.source = "other"'
    project.edit("opbuild.toml", "[ops.Resampler]", f"[variants]\n{variants}\n[ops.Resampler]")
    opened = open_variants(Options(project.root, all_variants=True))
    plans = [Plan(variant, opened.state, Policy()) for variant in opened.chosen]
    shadowed = [list(plan.tree_files.ownership().shadowed_sources()) for plan in plans]
    assert list(map(bool, shadowed)) == [True, False]
