"""Telling from `stat` that nothing has changed."""

import os
from types import SimpleNamespace

import pytest

from opbuild.engine import stamps

LATER = 2**63


@pytest.mark.parametrize(("changed_ns", "margin_ns"), [(10**9 + 1, 10**8), (10**9, 2 * 10**9)])
def test_a_file_needs_longer_to_settle_where_times_are_whole_seconds(changed_ns, margin_ns):
    status = SimpleNamespace(st_ctime_ns=changed_ns)
    assert not stamps.is_old_enough(status, changed_ns + margin_ns)
    assert stamps.is_old_enough(status, changed_ns + margin_ns + 1)


def test_a_stamp_has_the_inode_the_size_and_both_times():
    status = SimpleNamespace(st_ino=1, st_size=2, st_mtime_ns=3, st_ctime_ns=4)
    assert sorted(stamps.stamp(status)) == [1, 2, 3, 4]


def test_no_stamps_are_taken_of_a_new_file_or_of_a_folder_that_is_gone(box):
    moment, root = box.tick(), str(box.root)
    assert not stamps.take_if_old_enough([f"{root}/in.txt"], [], moment)
    assert not stamps.take_if_old_enough([], [stamps.group(root, ["absent", "in.txt"])], moment)
    assert not stamps.take_if_old_enough([], [stamps.group(f"{root}/gone", ["a"])], LATER)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", ["unrelated", "absent", "a/2", "b/2"])
def test_a_change_to_any_stamped_path_is_seen(box, monkeypatch, name):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1})
    groups = [stamps.group(str(box.write(f"{folder}/2").parent), "12") for folder in "ab"]
    taken = stamps.take_if_old_enough([str(box.root / "absent")], groups, LATER)
    box.write(name)
    assert stamps.are_unchanged(taken) == (name == "unrelated")
    with stamps.comparing(taken) as wait:
        assert (wait and wait()) == {"unrelated": True, "absent": None}.get(name, False)
