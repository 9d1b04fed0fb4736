"""What a walk observes, and when a folder needs none."""

import pytest

from opbuild.engine import folders
from opbuild.engine.folders import Folder
from opbuild.engine.world import World
from support.fake_steps import raising

BIG = Folder("big")


@pytest.fixture
def big(box, monkeypatch):
    """A folder with just enough files to count as large."""
    monkeypatch.setattr(folders, "_MIN_FILES_TO_CACHE", 2)
    box.write("big/a.h")
    box.write("big/sub/b.h")


@pytest.mark.parametrize(
    ("options", "left_out"),
    [
        ({}, ""),
        ({"skip_names": "a|b.cc"}, "a/b.cc a/a.h link/b.cc"),
        ({"skip_paths": ("a/a.h", "link")}, "a/a.h link/a.h link/b.cc"),
        ({"skip_marker": "a.h"}, "a/b.cc a/a.h link/b.cc link/a.h"),
        ({"skip_links_to": "a"}, "link/a.h link/b.cc"),
        ({"suffixes": (".cc",)}, "a.h a/a.h link/a.h alias"),
    ],
)
def test_a_walk_follows_links_but_not_loops_and_skips_what_it_is_told(
    box, world, options, left_out
):
    for name in ("a.h", "a/a.h", "a/b.cc"):
        box.write(f"top/{name}")
    for name, target in {"link": "a", "alias": "a.h", "a/up": "..", "out": "..", "no": "x"}.items():
        box.link(f"top/{name}", target)
    everything = {"a.h", "alias", "a/a.h", "a/b.cc", "link/a.h", "link/b.cc"}
    assert set(world.folder(Folder("top", **options)).digests) == everything - set(left_out.split())


@pytest.mark.parametrize("change", ["write big/sub/b.h", "write big/c.h", "remove big/sub/b.h"])
def test_a_large_folder_is_known_by_its_stamps_until_it_changes(box, world, big, settled, change):
    before, moment = world.folder_digest(BIG), box.tick()
    assert world.folder_digests.recall(BIG, box.root / "big")
    verb, name = change.split()
    box.remove(name) if verb == "remove" else box.write(name, "new")
    world.invalidate()
    assert before != world.folder_digest(BIG) == World(box.root).folder(BIG).digest
    assert world.changed_in(BIG, moment) == [name.removeprefix("big/")] * (verb == "write")


def test_a_later_run_observes_a_known_folder_without_a_walk(box, big, settled, monkeypatch):
    first = box.state()
    digest = first.world.folder_digest(BIG)
    first.save()
    assert box.state().world.folder_digest(Folder("big", skip_names="sub")) != digest
    monkeypatch.setattr(folders, "walk", raising(AssertionError("walked")))
    world = box.state().world
    assert world.folder_digest(Folder("big", label="the headers")) == digest
    assert world.changed_in(BIG, 2**63) == []
    assert world.observed == first.world.observed


@pytest.mark.parametrize(("age", "path"), [("unsettled", "big"), ("settled", "big/sub")])
def test_a_new_or_small_folder_is_walked_every_time(box, world, big, request, age, path):
    request.getfixturevalue(age)
    world.folder_digest(Folder(path))
    assert not world.folder_digests.recall(Folder(path), box.root / path)


def test_a_skipped_link_is_not_among_the_observations(tmp_path):
    """Every `bazel build` changes what bazel-out leads to."""
    (tmp_path / "execroot/out").mkdir(parents=True)
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/bazel-out").symlink_to(tmp_path / "execroot/out")
    (tmp_path / "tree/dangling").symlink_to("absent")
    world = World(tmp_path)
    world.folder(Folder("tree", skip_links_to="/execroot/"))
    assert world.observed.walked == {(f"{tmp_path}/tree/", "dangling")}
