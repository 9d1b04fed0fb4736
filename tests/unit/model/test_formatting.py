"""How a tool's output is shortened for a finding."""

import pytest

from opbuild.model.formatting import excerpt, tail


@pytest.mark.parametrize("shorten", [tail, lambda line: excerpt([line])], ids=["tail", "excerpt"])
def test_a_credential_is_masked_before_its_line_is_cut(shorten):
    line = "x" * 270 + " https://user:hunter2" + "0" * 50 + "@cache.example/" + "y" * 50
    shown = shorten(line)
    assert "hunter2" not in shown
    assert "https://***@cache.example/" in shown
    assert " ... " in shown


def test_the_tail_is_counted_in_lines_of_any_ending():
    assert tail("10%\r20%\rdone\r\nfailed\n\n", 3) == "20%\ndone\nfailed"
