"""The modules and files that a Python file needs."""

from pathlib import PurePath

import pytest

from opbuild.tools.python.uses import Uses


@pytest.mark.parametrize(
    ("source", "modules", "files"),
    [
        ("from . import a\ndef f():\n import b.c", {"pkg", "pkg.a", "b.c"}, set()),
        ("try:\n import a\nexcept ImportError:\n pass", set(), set()),
        ("open(__file__ + '/../data/w.bin')", set(), {"w.bin"}),
        ("if exists(__file__ + '/w.bin'): pass", set(), set()),
        ("print 'no Python 3'", set(), set()),
    ],
)
def test_what_a_module_plainly_needs(source, modules, files):
    uses = Uses.of(source.encode(), PurePath("pkg/m.py"))
    assert (uses.modules, uses.file_names) == (modules, files)
