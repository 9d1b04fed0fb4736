"""What the commands say and do when TensorFlow's wheel would take in an op's source."""

import pytest

from opbuild.config.load import Options
from opbuild.project.variants import open_project
from opbuild.steps.plan import Plan, Policy
from support import standin, toolbox
from support.standin import USER_OPS

GLOB = 'srcs = glob(["*.cc"])'
REGISTERS = 'REGISTER_OP("Resample");\n'


@pytest.fixture
def tree(project):
    standin.lay_out(project.root / "tree", "script")
    toolbox.script(project.bin / "bazel", "echo bazel 7.7.1")  # Only its version is asked.
    project.write(f"tree/{USER_OPS}/Resampler.cc", '#include "Resampler.h"\n' + REGISTERS)
    project.write(f"tree/{USER_OPS}/Resampler.h", "")
    append(
        project, USER_OPS, 'op_rule(name = "Resampler.so", srcs = ["Resampler.cc", "Resampler.h"])'
    )
    declare(project, f'target = "//{USER_OPS}:Resampler.so"')
    return project


def append(project, package, text):
    path = project.root / "tree" / package / "BUILD"
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as stream:
        stream.write(f"\n{text}\n")


def declare(project, table):
    project.write("opbuild.toml", f'[tensorflow]\nsource = "tree"\n[ops.Resampler]\n{table}\n')


def tree_files(root):
    return Plan(*open_project(Options(root)), Policy()).tree_files


def ownership(project):
    return tree_files(project.root).ownership()


def owned(project):
    return {name.removeprefix(f"{USER_OPS}/") for name in ownership(project).op_owned}


def test_a_build_file_that_cannot_be_read_is_a_warning(tree):
    tree.edit(f"tree/{USER_OPS}/BUILD", GLOB, "srcs = ???")
    declare(tree, f'sources = ["tree/{USER_OPS}/Resampler.cc"]')
    assert "op-shadowed" in tree.opbuild("all", "--dry-run").codes("warning")
    assert owned(tree) <= {"Resampler.h"}


def test_a_sources_op_is_checked_too(tree):
    declare(tree, f'sources = ["tree/{USER_OPS}/Res*.cc"]')
    assert tree.opbuild("all", "--dry-run", status=3).codes() == ["op-shadowed"]
    assert "op-shadowed" in tree.opbuild("status").codes("warning")


def test_doctor_fix_adds_an_exclude_and_changes_nothing_else(tree):
    build_file = tree.root / "tree" / USER_OPS / "BUILD"
    expected = build_file.read_text().replace('["*.cc"]', '["*.cc"], exclude = ["Resampler.cc"]')
    expected = expected.replace(
        "allow_empty = True", 'allow_empty = True, exclude = ["Resampler.h"]'
    )
    assert tree.opbuild("doctor", status=3).codes() == ["op-shadowed"]

    result = tree.opbuild("doctor", "--fix")

    assert build_file.read_text() == expected
    assert f"+++ {build_file}" in result.stderr
    assert owned(tree) == {"Resampler.cc", "Resampler.h"}
    assert "Nothing to fix" in tree.opbuild("doctor", "--fix").stderr
