"""When a file is hashed again, and when its digest is remembered."""

import errno
import os

import pytest

from opbuild.engine import files, stat_cache
from opbuild.engine.digests import ABSENT, NOT_A_FILE, UNREADABLE, hash_file
from opbuild.engine.stat_cache import Snapshot, StatCache
from support.fake_steps import raising


def look(cache, path):
    return cache.snapshot([(str(path), path.stat())])


@pytest.mark.parametrize(("age", "hashings"), [("settled", 1), ("unsettled", 2)])
@pytest.mark.parametrize("size", [1, 2**20 + 1])
def test_a_digest_is_remembered_only_for_an_old_file(box, hashed, request, age, hashings, size):
    request.getfixturevalue(age)
    cache, path = StatCache(""), box.write("a", "x" * size)
    for _ in range(2):
        snapshot = look(cache, path)
        assert snapshot.digests == {str(path): hash_file(path)}
        assert snapshot.changed_ns == {str(path): path.stat().st_ctime_ns}
    assert (len(hashed), cache.is_modified) == (hashings, age == "settled")


def test_an_edit_that_keeps_the_size_and_the_mtime_is_seen(box, settled):
    cache, path = StatCache(""), box.root / "in.txt"
    before, mtime = look(cache, path), path.stat().st_mtime_ns
    os.utime(box.write("in.txt"), ns=(0, mtime))
    assert look(cache, path) != before


def test_a_write_between_the_stat_and_the_hashing_counts_as_a_change(box):
    status, moment = (box.root / "in.txt").stat(), box.tick()
    box.write("in.txt")
    snapshot = StatCache(str(box.root)).snapshot([("in.txt", status)])
    assert snapshot.changed_after(moment) == ["in.txt"]


@pytest.mark.parametrize(("number", "digest"), [(errno.EACCES, UNREADABLE), (errno.ENOENT, ABSENT)])
def test_what_cannot_be_hashed_has_a_marker_for_a_digest(box, monkeypatch, number, digest):
    monkeypatch.setattr(stat_cache, "hash_file", raising(OSError(number, "")))
    assert list(look(StatCache(""), box.root / "in.txt").digests.values()) == [digest]
    folder = look(StatCache(""), box.root)
    assert (folder.digests, folder.changed_ns) == ({str(box.root): NOT_A_FILE}, {})


def test_the_first_intact_copy_is_loaded(box):
    copies = [box.write(name, files.checked({name: "1"}).decode()) for name in "ab"]
    assert StatCache("", [box.root / "in.txt", *copies]).entries == {"a": "1"}


def test_a_part_of_a_snapshot_keeps_the_times_of_its_files():
    whole = Snapshot({"a": "1"}, {"a": 5}) | Snapshot({"b": "2"}, {"b": 6})
    for part in (whole.without(["a", "c"]), whole.only(["b"])):
        assert (part.digests, part.changed_ns) == ({"b": "2"}, {"b": 6})
    assert (whole.changed_after(4), whole.changed_after(5)) == (["a", "b"], ["b"])
