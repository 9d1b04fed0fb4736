"""The answers to small questions about the machine, and the paths that they depend on."""

from opbuild.engine import questions


def test_a_listing_is_sorted_and_is_empty_for_anything_but_a_folder(box, world):
    for name in "zacb":
        box.write(name)
    assert (world.listing("."), world.listing("z")) == (("a", "b", "c", "in.txt", "z"), ())


def test_a_glob_depends_on_every_folder_that_could_get_a_match(box, world):
    matches = [box.write(name) for name in ("src/a.cc", "src/sub/deep/b.cc")]
    assert world.glob("./src/**/*.cc", box.root) == matches
    paths = questions.Matches("src/**/*.cc", str(box.root)).paths()
    assert set(paths) == {str(box.root / name) for name in ("", "src", "src/sub", "src/sub/deep")}


def test_a_program_depends_on_every_folder_of_the_search_path():
    assert questions.Program("cc", "/a:/b").paths() == ["/a/cc", "/b/cc"]


def test_free_disk_is_counted_only_up_to_enough(box, world):
    assert world.free_disk(box.root, 1) == 1 < world.free_disk(box.root, 2**80) < 2**80


def test_a_script_gives_both_of_its_outputs_or_the_reason_that_it_did_not_start(box, world):
    python = box.write("python", '#!/bin/sh\necho "$@"; echo error >&2')
    python.chmod(0o755)
    assert world.printed_by(python, "script") == "-B script\nerror\n"
    assert "absent" in world.printed_by(box.root / "absent", "script")
