"""`doctor --fix` adds an op's source to a glob's `exclude`, or leaves the BUILD file alone."""

import pytest

from support import standin, toolbox
from support.standin import USER_OPS

BOM = b"\xef\xbb\xbf"


@pytest.fixture
def build_file(project):
    """The BUILD file of user_ops, in a tree whose op has its source beside it."""
    standin.lay_out(project.root / "tree", "script")
    toolbox.script(project.bin / "bazel", "echo bazel 7.7.1")  # Only its version is asked.
    project.write(f"tree/{USER_OPS}/r.cc", 'REGISTER_OP("R");\n')
    config = f'[tensorflow]\nsource = "tree"\n[ops.R]\nsources = ["tree/{USER_OPS}/r.cc"]\n'
    project.write("opbuild.toml", config)
    return project.root / "tree" / USER_OPS / "BUILD"


def rule(srcs):
    return b'cc_library(name = "user_ops_op_lib", srcs = ' + srcs + b")\n"


def glob(arguments):
    return rule(b"glob(" + arguments + b")")


# What the fix adds is between << and >>.
EDITABLE = {
    "byte order mark": BOM + glob(b'["*.cc"]<<, exclude = ["r.cc"]>>'),
    "two globs, CRLF, not UTF-8": b"# caf\xe9\r\n"
    + rule(b'glob(["r*"], ["x"<<, "r.cc">>]) + glob(["*.cc"], ["y"<<, "r.cc">>])'),
}


@pytest.mark.parametrize("marked", EDITABLE.values(), ids=EDITABLE)
def test_only_the_exclusion_is_added(project, build_file, marked):
    pieces = marked.replace(b">>", b"<<").split(b"<<")
    build_file.write_bytes(b"".join(pieces[::2]))

    result = project.opbuild("doctor", "--fix")

    assert build_file.read_bytes() == b"".join(pieces)
    assert result.codes() == []


def test_a_glob_that_cannot_be_edited_is_left_to_the_user(project, build_file):
    arguments = b'["*.cc"], **OPTIONS'
    build_file.write_bytes(glob(arguments))

    text = project.opbuild("doctor", "--fix", status=3).finding("op-shadowed")

    assert build_file.read_bytes() == glob(arguments)
    assert f"{build_file}, line 1" in text
    assert 'Add "r.cc"' in text


def test_a_conditional_exclude_is_a_warning_and_is_not_edited(project, build_file):
    text = glob(b'["*.cc"], exclude = ["x.cc"] if X else []')
    build_file.write_bytes(text)
    assert "op-shadowed" in project.opbuild("doctor", "--fix").codes("warning")
    assert build_file.read_bytes() == text
