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
    "parenthesised argument": glob(b'(["*.cc"])<<, exclude = ["r.cc"]>>'),
    "parenthesised keyword": glob(b'include = ((["*.cc"]))<<, exclude = ["r.cc"]>>,'),
    "parenthesised item": glob(b'["*.cc"], exclude = [("x.cc")<<, "r.cc">>]'),
    "comments": glob(b'(["*.cc"]  # a )\n)<<, exclude = ["r.cc"]>>  # b )\n'),
    "CRLF": b"# a\r\n\r\n" + glob(b'\r\n["*.cc"]<<, exclude = ["r.cc"]>>,\r\n'),
    "form feed": b"\f\n# \f \x0b \xe2\x80\xa8\n" + glob(b'\f["*.cc"]<<, exclude = ["r.cc"]>>'),
    "not UTF-8": b"# caf\xe9\n" + glob(b'["*.cc"], ["\xe9\xe2\x80\xc3\xa9.cc"<<, "r.cc">>]'),
    "coding comment": b"# coding: latin-1\n" + glob(b'["*.cc"], ["\xc3\xa9.cc"<<, "r.cc">>]'),
    "tuple": glob(b'["*.cc"], exclude = ("x.cc"<<, "r.cc">>,)'),
    "empty tuple": glob(b'["*.cc"], exclude = ()<< + ("r.cc",)>>'),
    "list variable": b'X = ["x.cc"]\n' + glob(b'["*.cc"], exclude = (X<< + ["r.cc"]>>)'),
    "tuple variable": b'X = ("x.cc",)\nY = X + X\n' + glob(b'["*.cc"], Y<< + ("r.cc",)>>'),
    "inner glob": glob(b'["*.cc"], exclude = glob(["*_test.cc"])<< + ["r.cc"]>>'),
    "conditional": rule(b'glob(["*.cc"]<<, exclude = ["r.cc"]>>) if X else []'),
    "two globs": rule(b'glob(["r*"], ["x"<<, "r.cc">>]) + glob(["*.cc"], ["y"<<, "r.cc">>])'),
}


@pytest.mark.parametrize("marked", EDITABLE.values(), ids=EDITABLE)
def test_only_the_exclusion_is_added(project, build_file, marked):
    pieces = marked.replace(b">>", b"<<").split(b"<<")
    build_file.write_bytes(b"".join(pieces[::2]))

    result = project.opbuild("doctor", "--fix")

    assert build_file.read_bytes() == b"".join(pieces)
    assert result.codes() == []


def test_an_exclude_of_none_is_replaced(project, build_file):
    build_file.write_bytes(glob(b'["*.cc"], exclude = None'))
    project.opbuild("doctor", "--fix")
    assert build_file.read_bytes() == glob(b'["*.cc"], exclude = ["r.cc"]')


@pytest.mark.parametrize(
    "arguments",
    [
        b'["*.cc"], exclude = ["x.cc"], exclude = ["y.cc"]',
        b'["*.cc"], ["x.cc"], exclude = ["y.cc"]',
        b'["*.cc"], **OPTIONS',
        b'["*.cc"], exclude = "x.cc"',
    ],
)
def test_a_glob_that_cannot_be_edited_is_left_to_the_user(project, build_file, arguments):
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
