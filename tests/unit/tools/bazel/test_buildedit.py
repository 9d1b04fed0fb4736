"""Adding a file to the `exclude` of the globs in a BUILD file, and changing nothing else."""

import os

import pytest

from opbuild.engine import files
from opbuild.model import Code, Failure
from opbuild.tools.bazel import buildedit, buildfile


def rule(srcs):
    return b'cc_library(name = "user_ops_op_lib", srcs = ' + srcs + b")\n"


def glob(arguments):
    return rule(b"glob(" + arguments + b")")


def globs_of_the_op(path):
    (library,) = buildfile.read(path, "user_ops").rules
    return [each for each in library.attributes["srcs"].globs if each.matches("r.cc")]


def edited(path, data):
    path.write_bytes(data)
    exclusions = {each: ["r.cc"] for each in globs_of_the_op(path)}
    return os.fsencode(buildedit.exclude(files.read_text(path), exclusions))


# What the fix adds is between << and >>.
EDITABLE = {
    "plain": glob(b'["*.cc"]<<, exclude = ["r.cc"]>>'),
    "several lines": glob('\n ["*.cc"]<<, exclude = ["r.cc"]>>,  # é\n'.encode()),
    "trailing comma": glob('["*.cc"], exclude = ["é.cc"<<, "r.cc">>,]'.encode()),
    "empty list": glob(b'["*.cc"], []<< + ["r.cc"]>>'),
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
def test_only_the_exclusion_is_added(tmp_path, marked):
    pieces = marked.replace(b">>", b"<<").split(b"<<")
    path = tmp_path / "BUILD"
    path.write_bytes(edited(path, b"".join(pieces[::2])))
    assert path.read_bytes() == b"".join(pieces)
    assert globs_of_the_op(path) == []


def test_an_exclude_of_none_is_replaced(tmp_path):
    after = edited(tmp_path / "BUILD", glob(b'["*.cc"], exclude = None'))
    assert after == glob(b'["*.cc"], exclude = ["r.cc"]')


@pytest.mark.parametrize(
    "arguments",
    [
        b'["*.cc"], exclude = ["x.cc"], exclude = ["y.cc"]',
        b'["*.cc"], ["x.cc"], exclude = ["y.cc"]',
        b'["*.cc"], **OPTIONS',
        b'["*.cc"], exclude = "x.cc"',
    ],
)
def test_a_glob_that_cannot_be_edited_is_left_to_the_user(tmp_path, arguments):
    with pytest.raises(Failure) as caught:
        edited(tmp_path / "BUILD", glob(arguments))
    (finding,) = caught.value.findings
    assert finding.code is Code.OP_SHADOWED
    assert finding.message.startswith(f"{tmp_path}/BUILD, line 1")
    assert 'Add "r.cc"' in finding.fix
