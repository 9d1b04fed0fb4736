"""What a walk observes, and when a folder needs none."""

import time

from opbuild.engine.folders import Folder
from opbuild.engine.world import World


def test_a_large_folder_is_known_by_its_stamps_until_anything_in_it_changes(tmp_path):
    for number in range(1000):
        (tmp_path / f"big/{number % 10}").mkdir(parents=True, exist_ok=True)
        (tmp_path / f"big/{number % 10}/{number}.h").write_text("1")
    folder, world = Folder("big"), World(tmp_path)

    def digest_after(change):
        """Return the digest after a change to a folder that is known, and check it."""
        time.sleep(0.15)
        world.invalidate()
        world.folder_digest(folder)
        assert world.folder_digests.recall(folder, tmp_path / "big")
        change()
        world.invalidate()
        assert world.folder_digest(folder) == World(tmp_path).folder(folder).digest
        return world.folder_digest(folder)

    changes = [
        lambda: None,
        lambda: (tmp_path / "big/7/7.h").write_text("2"),
        (tmp_path / "big/new.h").touch,
        (tmp_path / "big/3/3.h").unlink,
    ]
    assert len(set(map(digest_after, changes))) == len(changes)


def test_a_skipped_link_is_not_among_the_observations(tmp_path):
    """Every `bazel build` changes what bazel-out leads to."""
    (tmp_path / "execroot/out").mkdir(parents=True)
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/bazel-out").symlink_to(tmp_path / "execroot/out")
    (tmp_path / "tree/dangling").symlink_to("absent")
    world = World(tmp_path)
    world.folder(Folder("tree", skip_links_to="/execroot/"))
    assert world.observed.walked == {(f"{tmp_path}/tree/", "dangling")}
