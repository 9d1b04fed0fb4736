"""Which headers a C++ source includes, and which sources are CUDA."""

from pathlib import Path

import pytest

from opbuild.engine import files
from opbuild.tools.cxx.sourcefile import Include, includes, is_cuda


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('#include "a.h"\n#include <b/c.h>\n', [("a.h", True), ("b/c.h", False)]),
        ('\f\t# include"a.h" // "b.h"\r\n', [("a.h", True)]),
        ('#import "a.h"\n#include_next <a.h>', [("a.h", True), ("a.h", False)]),
        ('// #include "a.h"\n#include HEADER\n#include\n"b.h"\n#included "c.h"', []),
    ],
)
def test_includes(text, expected):
    assert includes(text) == [Include(name, is_quoted) for name, is_quoted in expected]


def test_cuda_sources_are_known_by_their_suffix():
    names = ["a.cu", "a.cu.cc", "a.cc", "a.cuh", "b.cu/a.cc"]
    assert [name for name in names if is_cuda(Path(name))] == ["a.cu", "a.cu.cc"]


def test_an_include_after_a_byte_order_mark_is_found(tmp_path):
    (tmp_path / "a.cc").write_text('#include "a.h"', "utf-8-sig")
    assert includes(files.read_text(tmp_path / "a.cc")) == [Include("a.h", is_quoted=True)]
