"""What the commands say and do when TensorFlow's wheel would take in an op's source."""

import pytest

from support import toolbox, user_ops_tree
from support.standin import USER_OPS
from support.user_ops_tree import GLOB, declare, owned


@pytest.fixture
def tree(project):
    toolbox.script(project.bin / "bazel", "echo bazel 7.7.1")  # Only its version is asked.
    return user_ops_tree.lay_out(project)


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
