"""Atomic writes and plain removals."""

import os

import pytest

from opbuild.engine import disk


def test_a_write_replaces_the_file_whole_or_not_at_all(tmp_path):
    path = tmp_path / "new/folder/a"
    disk.write(path, "one")
    with path.open() as reader:
        disk.write(path, b"two", 0o700)
        assert reader.read() == "one"
    with pytest.raises(KeyError), disk.replacing(path) as temporary:
        temporary.write_text("half")
        raise KeyError
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("two", 0o700)
    assert list(path.parent.iterdir()) == [path]


def test_a_copy_has_the_given_mode(box):
    disk.copy(box.root / "in.txt", path := box.root / "copy", 0o750)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("one", 0o750)


def test_removing_a_link_leaves_the_folder_that_it_points_to(box):
    kept = box.write("folder/a")
    disk.link(link := box.root / "link", kept.parent)
    assert link.readlink() == kept.parent
    disk.remove(link)
    disk.remove(link)
    disk.remove_if_empty(kept.parent)
    assert (kept.exists(), os.path.lexists(link)) == (True, False)


def test_only_temporary_files_are_cleared_away(box):
    kept = box.write("tmp/mine")
    with disk.scratch(kept.parent) as folder:
        assert folder.parent == kept.parent
        disk.remove_temporary_files(kept.parent)
        assert list(kept.parent.iterdir()) == [kept]
    with disk.scratch(box.root / "new/tmp") as folder:
        (folder / "a").touch()
    assert not folder.exists()
