"""What the world remembers, and what it counts as observed."""

import pytest

from opbuild.engine.api import Folder, World
from opbuild.engine.digests import ABSENT

READS = {
    "digest": lambda world: world.digest("inc/b.h"),
    "names": lambda world: world.digest("inc/"),
    "real path": lambda world: world.digest("link/."),
    "folder": lambda world: world.folder(Folder("inc")),
    "folder digest": lambda world: world.folder_digest(Folder("inc")),
    "exists": lambda world: world.exists("inc/b.h"),
    "glob": lambda world: world.glob("*.h", world.root / "inc"),
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_an_answer_is_kept_until_invalidated_and_the_first_one_stays_observed(box, world, read):
    box.write("inc/a.h")
    box.link("link", "inc")
    first = read(world)
    observed = [dict(getattr(world.observed, kind)) for kind in ("files", "folders", "questions")]
    assert any(observed)
    box.write("inc/b.h")
    box.link("link", "in.txt")
    assert read(world) == first
    world.invalidate()
    assert read(world) != first
    assert [world.observed.files, world.observed.folders, world.observed.questions] == observed


def test_names_are_relative_only_inside_the_project(box, world):
    outside = f"{box.root}-other/a"
    assert list(world.files([box.root / "in.txt", outside]).digests) == ["in.txt", outside]
    assert world.digest(outside) == ABSENT
    other = World(box.root.parent)
    assert world.digest("in.txt/.") != other.digest("project/in.txt/.")


def test_a_file_that_a_step_wrote_is_no_longer_observed(box, world):
    assert [world.text(box.root / name) for name in ("in.txt", "out")] == ["one", ""]
    world.invalidate([box.root / "out"])
    assert list(world.observed.files) == ["in.txt"]


def test_variables_match_by_their_whole_name_and_are_observed(box, monkeypatch):
    for name in ("FAKE_A", "FAKE_AB"):
        monkeypatch.setenv(name, "1")
    world = World(box.root)
    world.variables("FAKE_.").clear()
    assert (world.variable("FAKE_AB"), world.variable("FAKE.A")) == ("1", None)
    assert world.observed.variables["FAKE_."] == {"FAKE_A": "1"}
    assert "FAKE_A=1" in world.assignments()


def test_the_kind_of_a_path_is_known(world):
    paths = ["in.txt", ".", "/dev/null", "absent", "nul\0"]
    assert list(filter(world.exists, paths)) == paths[:3]
    assert list(filter(world.is_file, paths)) == ["in.txt"]
    assert list(filter(world.is_folder, paths)) == ["."]


def test_a_program_is_found_on_the_given_path_or_else_on_the_usual_one(box, monkeypatch):
    for name in ("a/tool", "b/tool"):
        box.write(name).chmod(0o755)
    monkeypatch.setenv("PATH", str(box.root / "a"))
    world = World(box.root)
    assert (world.which("tool"), world.which("absent")) == (box.root / "a/tool", None)
    assert world.which("tool", str(box.root / "b")) == box.root / "b/tool"


def test_a_folder_is_listed_and_counted_without_hashing(box, world, hashed):
    box.write("sub/a")
    folder = Folder(str(box.root))
    assert set(world.paths_in(folder)) == {
        f"{box.root}/{n}" for n in ("", "in.txt", "sub/", "sub/a")
    }
    assert [world.has_more_files_than(folder, limit) for limit in (1, 2)] == [True, False]
    assert not hashed
    world.folder(folder)
    assert [world.has_more_files_than(folder, limit) for limit in (1, 2)] == [True, False]
