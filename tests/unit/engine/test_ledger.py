"""Reading the ledger, also after damage."""

import pytest

from opbuild.engine import ledger
from opbuild.engine.ledger import Entry

LINE = ledger.line("b", Entry("digest"))


@pytest.mark.parametrize(
    ("line", "is_valid"),
    [
        (LINE, True),
        ("\n" + LINE, True),
        ('\n["b", "digest", false]', True),
        (LINE[:-3], False),
        (LINE.replace("digest", "other"), False),
        (LINE.replace('"b"', '"x"'), False),
        (LINE.replace("false", "0"), False),
    ],
)
def test_a_damaged_line_is_dropped_and_casts_doubt_on_earlier_lines(box, line, is_valid):
    text = ledger.line("a", Entry("1")) + line + ledger.line("c", Entry("2", is_one_off=True))
    entries = ledger.read(box.write("ledger", text))
    assert list(entries) == list("abc" if is_valid else "ac")
    assert (entries["a"].is_last, entries["c"].is_last) == (is_valid, True)
    assert entries["c"] == Entry("2", is_one_off=True)
