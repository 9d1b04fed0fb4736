"""What goes into a step's key."""

from opbuild.engine.api import Command, Key, Snapshot
from support.fake_steps import SECRET_URL


def test_every_input_changes_the_digest():
    key = Key()
    digests = {key.digest}
    for add, arguments in [
        (key.add, ["jobs", 0]),
        (key.add, ["url", SECRET_URL]),
        (key.add, ["url", SECRET_URL.replace("hunter2", "hunter3")]),
        (key.add_variables, [{"CC": "gcc"}]),
        (key.add_command, [Command(["cc", "-c"])]),
        (key.add_files, [Snapshot({"a": "1"})]),
        (key.add_files, [Snapshot({"a": "2"})]),
        (key.add_files, [Snapshot({"b": "2"})]),
        (key.add_folder, ["inc", Snapshot({"a": "1"})]),
        (key.add_folder, ["inc", Snapshot({"a": "2"})]),
        (key.add_folder, ["inc", Snapshot({"b": "2"}), "the headers"]),
    ]:
        add(*arguments)
        assert key.digest not in digests, arguments
        digests.add(key.digest)
    assert (key.settings["$CC"], key.labels) == ("gcc", {"inc": "the headers"})
    assert key.files.digests == {"a": "2", "b": "2"}
    assert "hunter" not in str(key.settings)


def test_labels_and_unset_settings_do_not_change_a_key():
    key = Key()
    key.add("std", None, "the standard")
    assert (key, key.digest, key.labels) == (Key(), Key().digest, {"std": "the standard"})


def test_a_command_counts_with_its_variables_but_without_its_program():
    key = Key()
    key.add_command(Command(["cc", "-c", "x"], env={"B": "x", "A": "1", "C": None}), str.upper)
    assert key.commands == [["A=1", "B=X", "-C", "X"]]
