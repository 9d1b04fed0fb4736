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


@pytest.mark.parametrize(
    ("name", "traits", "is_owned"),
    [
        ("in.txt", {}, False),
        ("in.txt", {"is_signed": lambda path: False, "has_our_format": lambda path: False}, False),
        ("in.txt", {"has_our_format": lambda path: True}, True),
        ("folder", {"is_signed": lambda path: True}, False),
        ("link", {"is_signed": lambda path: True}, False),
        ("folder/a.opbuild-tmp/a", {}, True),
        ("state/objects", {}, True),
    ],
)
def test_a_file_outside_the_ledger_is_owned_by_its_place_or_its_content(
    box, name, traits, is_owned
):
    box.write("folder/a.opbuild-tmp/a")
    box.write("state/objects/a.o")
    box.link("link", "in.txt")
    assert open_gate(box.root).remove(Output(box.root / name, **traits)) == is_owned
    assert (box.root / name).exists() != is_owned
    assert not open_gate(box.root).remove(box.root / "absent")


def test_a_file_in_the_ledger_is_owned_if_it_is_empty_or_has_a_recent_content(box):
    gate, output = open_gate(box.root), Output(box.root / "a", has_our_format=lambda path: True)
    for text in "12345":
        gate.write(output, text)
    for each in (gate, open_gate(box.root)):
        owned = [text for text in ["", *"123456"] if box.write("a", text) and each.owns(output)]
        assert owned == ["", *"2345"]
    with (box.root / "state/ledger").open("a") as ledger:
        ledger.write("\ndamaged")
    assert open_gate(box.root).owns(output)  # The lost line may have recorded this content.


@pytest.mark.parametrize(
    ("name", "message"), [("in.txt", "did not make"), ("in.txt/a/b", "is a file")]
)
def test_a_users_file_in_the_way_is_an_error_with_the_outputs_fix(box, name, message):
    with pytest.raises(Failure, match=message) as caught:
        open_gate(box.root).open(Output(box.root / name, fix="Rename it."))
    assert caught.value.findings[0].fix == "Rename it."


def test_an_identical_file_is_adopted_and_not_replaced(box):
    gate, source = open_gate(box.root), box.root / "in.txt"
    paths = copied, updated = [box.write(name, "one") for name in "ab"]
    inodes = [path.stat().st_ino for path in paths]
    assert not gate.copy(source, copied)
    gate.update(updated, "one")
    assert [path.stat().st_ino for path in paths] == inodes
    assert gate.copy(box.write("in.txt"), copied, 0o750)
    gate.update(updated, "two")
    assert [path.read_text() for path in paths] == ["two", "two"]
    assert copied.stat().st_mode & 0o777 == 0o750


def test_a_link_is_owned_until_it_points_somewhere_else(box):
    gate, path = open_gate(box.root), box.root / "link"
    gate.link(path, box.root / "absent")
    assert gate.owns(path)
    box.link("link", "in.txt")
    assert not gate.owns(path)


def test_what_a_killed_tool_may_have_written_is_set_aside(box):
    gate, path = open_gate(box.root), box.root / "new/a"
    assert gate.prepare_output(path) is None
    gate.expect(path)
    for name in ("a.backup", "a.backup-1"):
        path.write_text(name)
        backup = open_gate(box.root).prepare_output(path)
        assert (backup.name, backup.read_text(), path.exists()) == (name, name, False)
    gate.adopt(box.write("new/a"))
    assert (gate.prepare_output(path), path.exists()) == (None, False)


def test_an_edit_keeps_the_mode_and_the_link_and_leaves_the_file_to_the_user(box):
    gate, path = open_gate(box.root), box.root / "in.txt"
    path.chmod(0o750)
    box.link("link", "in.txt")
    gate.edit(box.root / "link", "two")
    assert (path.read_text(), path.stat().st_mode & 0o777, gate.owns(path)) == ("two", 0o750, False)


def test_a_backup_never_overwrites_another_and_is_not_repeated(box):
    box.link("a.backup", "a")
    backups = [open_gate(box.root).back_up(box.write("a", text)) for text in "121"]
    assert [path.name for path in backups] == ["a.backup-2", "a.backup-3", "a.backup-2"]
    assert [path.read_text() for path in backups] == list("121")


def test_the_ledger_lists_public_files_once_and_moves_with_the_project(box, tmp_path):
    gate = open_gate(box.root)
    gate.one_offs.add(box.root / "b")
    for name in ("forgotten", "a", "b", "state/objects/a.o"):
        gate.write(box.root / name, "text")
    gate.expect(box.root / "state/objects/b.o")
    gate.forget([box.root / "forgotten"])
    gate.write(box.root / "a", "text")
    assert len((box.root / "state/ledger").read_text().strip().splitlines()) == 2
    moved = box.root.rename(tmp_path / "moved")
    made = {path: entry.is_one_off for path, entry in open_gate(moved).made.items()}
    assert made == {moved / "a": False, moved / "b": True}


def test_a_bloated_ledger_is_rewritten(box):
    ledger = box.write("state/ledger", "\n" * 60_000)
    open_gate(box.root).write(box.root / "a", "text")
    assert ledger.stat().st_size < 100
