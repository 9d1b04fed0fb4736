"""Which files the gate takes for opbuild's own."""

import pytest

from opbuild.engine.gate import Output, ProjectGate
from opbuild.model.errors import Failure


def open_gate(root):
    return ProjectGate(root, root / "state/ledger", [root / "state/objects"])


def test_a_file_is_opbuilds_until_someone_changes_it(tmp_path):
    path = tmp_path / "a.so"
    open_gate(tmp_path).write(path, "one")
    open_gate(tmp_path).write(path, "two")
    path.write_text("mine")
    with pytest.raises(Failure, match="has been changed since"):
        open_gate(tmp_path).write(path, "three")
    assert not open_gate(tmp_path).remove(path)
    assert path.read_text() == "mine"


def test_a_signature_counts_without_the_ledger(tmp_path):
    (tmp_path / "a.py").write_text("# signed, and edited")
    output = Output(tmp_path / "a.py", lambda path: path.read_text().startswith("# signed"))
    open_gate(tmp_path).write(output, "# signed")
    assert output.path.read_text() == "# signed"


def test_a_file_that_appears_during_the_write_is_kept(tmp_path):
    path = tmp_path / "a.so"
    with pytest.raises(Failure), open_gate(tmp_path).replacing(path) as temporary:
        temporary.write_text("built")
        path.write_text("mine")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("a.so", "mine")]


def test_a_link_is_the_users_even_where_it_dangles(tmp_path):
    (tmp_path / "a.so").symlink_to("elsewhere")
    assert not open_gate(tmp_path).owns(Output(tmp_path / "a.so", lambda path: True))


def test_a_private_folder_does_not_reach_through_a_link(tmp_path):
    for name in ("state", "mine"):
        (tmp_path / name).mkdir()
    (tmp_path / "mine/notes").write_text("mine")
    (tmp_path / "state/objects").symlink_to(tmp_path / "mine")
    assert not open_gate(tmp_path).remove(tmp_path / "state/objects/notes")
    assert (tmp_path / "mine/notes").exists()


def test_the_ledger_outlives_a_line_that_was_cut_short(tmp_path):
    open_gate(tmp_path).write(tmp_path / "a", "a")
    with (tmp_path / "state/ledger").open("a") as ledger:
        ledger.write('\n["b", "01')
    open_gate(tmp_path).write(tmp_path / "c", "c")
    assert [path.name for path in open_gate(tmp_path).made] == ["a", "c"]
