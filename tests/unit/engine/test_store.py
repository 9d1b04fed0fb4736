"""What the store keeps, what it refuses, and what it evicts."""

import os

import pytest

from opbuild.engine.api import Gate, hash_file
from opbuild.engine.records import Record
from opbuild.engine.store import Store, evict


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "cache", 10_000)


def put(box, store, text, key="key"):
    path = box.write("out", text)
    record = Record(discovered={"a.h": text[:9]}, outputs={"out": hash_file(path)})
    store.put(key, record, {"out": path})
    return record


def age(store):
    """Make every file older, and keep the order of their ages."""
    for path in store.folder.glob("*/*/*"):
        os.utime(path, (0, min(path.stat().st_mtime, 1000) - 1))


def test_a_key_keeps_its_sixteen_most_recently_used_entries(box, store):
    first = put(box, store, "first")
    others = [Record(discovered={"a.h": str(number)}) for number in range(16)]
    for record in others:
        age(store)
        if record is others[-1]:
            assert store.take("key", first)["out"].read_text() == "first"
            age(store)
        store.put("key", record, {})
    assert list(store.candidates("key")) == [others[-1], first, *others[14:0:-1]]


@pytest.mark.parametrize("part", ["blobs", "entries"])
def test_damage_is_a_miss_and_is_removed(box, store, part):
    put(box, store, "text")
    (path,) = store.folder.glob(f"{part}/*/*")
    path.write_text("damaged")
    assert not any(store.take("key", record) for record in store.candidates("key"))
    assert not path.parent.exists()


def test_an_entry_whose_digest_is_a_path_is_ignored(store):
    store.put("key", Record(outputs={"out": "../" * 10 + "ab"}), {})
    assert not list(store.candidates("key"))


@pytest.mark.parametrize(("size", "is_kept"), [(10_000, True), (10_001, False)])
def test_an_output_larger_than_the_limit_is_not_stored(box, store, size, is_kept):
    assert bool(store.take("key", put(box, store, "x" * size))) == is_kept


def test_a_written_file_is_known_with_or_without_its_content_until_the_store_is_erased(box, store):
    digests = [put(box, store, "text").outputs["out"], "a" * 32, "b" * 32]
    store.note_written(digests[1])
    assert list(map(store.was_written, digests)) == [True, True, False]
    store.erase()
    assert not any(map(store.was_written, digests))


def test_a_store_that_cannot_be_written_keeps_its_first_problem(box, store):
    box.write("../cache")
    put(box, store, "text")
    problem = store.problem
    store.put("key", Record(), {"out": box.root / "absent"})
    assert store.problem == problem is not None


@pytest.mark.parametrize("tally", [None, "", "damaged", "0\n" * 1000])
def test_trimming_evicts_the_oldest_files_and_abandoned_temporary_files(box, store, tally):
    old = put(box, store, "a" * 6000, "old")
    abandoned = box.write(store.folder / "blobs/00/a.opbuild-tmp")
    store.trim()
    age(store)
    in_use = box.write(store.folder / "blobs/00/b.opbuild-tmp", "x" * 9000)
    if tally is not None:
        box.write(store.folder / "tally", tally)
    new = put(box, store, "b" * 6000, "new")
    store.trim()
    assert [store.holds(record.outputs["out"]) for record in (old, new)] == [False, True]
    assert (abandoned.exists(), in_use.exists()) == (False, True)


def test_the_store_is_not_scanned_while_its_tally_is_under_the_limit(box, store):
    tally = box.write(store.folder / "tally", "5\n")
    put(box, store, "a" * 1000)
    size = sum(path.stat().st_size for path in store.folder.glob("*/*/*"))
    store.trim()
    store.trim()
    assert tally.read_text() == f"5\n{size}\n"


@pytest.mark.parametrize(
    ("limit", "in_use_since", "kept"),
    [(50, 9, "abcde"), (49, 9, "cde"), (49, 1, "bcde"), (25, 0, "de")],
)
def test_eviction_makes_some_room_but_spares_what_is_in_use(box, limit, in_use_since, kept):
    paths = [box.write(name, "x" * 10) for name in "abcd"] + [box.write("e/f", "x" * 10).parent]
    for moment, path in enumerate(paths):
        os.utime(path, (0, moment))
    listed = [box.root / "absent", *reversed(paths)]
    assert evict(listed, limit, Gate([box.root]), in_use_since=in_use_since) == 10 * len(kept)
    assert "".join(path.name for path in paths if path.exists()) == kept
