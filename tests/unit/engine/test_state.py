"""What is kept in the state folder, and what `clean` leaves there."""

import pytest

from opbuild.engine.api import Folder
from opbuild.engine.records import Record
from opbuild.model import Profile
from support.fake_steps import FakeStep, Sandbox


def test_a_variant_has_its_own_records_logs_and_scratch_folder(box):
    state = box.state()
    state.put_record("step", Record(result=1))
    assert state.record("step").result == 1
    variant = state.of_variant("v")
    assert (state.of_variant(None), state.of_variant("v"), variant.variant) == (state, variant, "v")
    assert variant.record("step") is None
    variant.put_record("step", Record(result=2))
    assert (box.state().record("step").result, variant.record("step").result) == (1, 2)
    folder = state.folder / "variants/v"
    assert (variant.log("a").path, variant.scratch_parent) == (
        folder / "logs/a.log",
        folder / "tmp",
    )


def test_only_some_steps_have_a_record_for_each_profile(box):
    steps = [FakeStep("a"), FakeStep("a", is_per_profile=True)]
    assert list(map(box.state().name_of, steps)) == ["a", "a"]
    assert list(map(box.state(Profile.DEBUG).name_of, steps)) == ["a", "a@debug"]


def test_only_an_unfinished_step_has_a_start_time(box):
    state, moment = box.state(), box.tick()
    state.put_record("done", Record())
    state.put_record("killed", Record(is_finished=False))
    assert state.unfinished_since("done") is state.unfinished_since("absent") is None
    assert moment < state.unfinished_since("killed") <= (moment := box.tick())
    assert state.filesystem_time_ns() > moment


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("# a-b:C: why", "a_b-C.log"),
        ("# other: why", "a_b-C.opbuild.log"),
        ("", "a_b-C.opbuild.log"),
    ],
)
def test_a_log_takes_another_name_if_a_users_file_has_the_usual_one(box, text, name):
    box.write(".opbuild/logs/a_b-C.log", text)
    assert box.state().log("a-b:C").path.name == name


def test_preparing_removes_leftovers_and_hides_the_folder_from_git(box):
    leftover, state = box.write(".opbuild/tmp/a.opbuild-tmp"), box.state()
    assert state.is_writable
    state.prepare()
    assert (leftover.exists(), (state.folder / ".gitignore").read_text()) == (False, "*\n")
    ignore = box.write(".opbuild/.gitignore", "mine")
    state.prepare()
    state.erase()
    assert ignore.read_text() == "mine"


@pytest.mark.parametrize("is_linked", [False, True])
def test_erasing_leaves_only_the_users_files(box, tmp_path, settled, is_linked):
    mine = {"logs/mine.log"}
    if is_linked:
        box.link(".opbuild", box.write(tmp_path / "disk/records/mine").parents[1])
        mine |= {"records", "records/mine"}
    box.write(".opbuild/logs/mine.log")
    box.build(box.step())
    state = box.context.state
    state.of_variant("v").put_record("step", Record())
    state.save()
    for path in (state.holder, state.no_ops / "a", state.scratch_parent / "a.opbuild-tmp"):
        box.write(path)
    for name in ("objects/a.o", "logs/a.opbuild.log"):
        box.write(state.folder / name)
    state.erase()
    assert {str(path.relative_to(state.folder)) for path in state.folder.rglob("*")} == {
        "logs",
        *mine,
    }


def test_digests_are_saved_and_shared_only_for_folders_outside_the_project(box, settled, hashed):
    def read(project):
        state = project.state()
        state.world.digest("in.txt")
        for name in ("sdk", "project/inc"):
            state.world.folder(Folder(str(box.root.parent / name)))
        state.save()

    box.write("../sdk/outside.h")
    box.write("inc/inside.h")
    for project in (box, box, Sandbox(box.root.parent / "other")):
        read(project)
    assert hashed == ["in.txt", "outside.h", "inside.h", "in.txt", "inside.h"]


def test_saving_trims_the_store_and_survives_a_cache_that_cannot_be_written(box, settled):
    box.write(".opbuild/digests")
    box.build(box.step(shareable=True))
    store = box.context.state.store
    store.limit = 0
    box.context.state.save()
    assert not list(store.folder.glob("blobs/*"))


def test_the_records_and_logs_of_every_variant_are_observed(box):
    state = box.state()
    for each in (state, state.of_variant("v")):
        box.write(each.log("a").path)
    state.observe_state_files()
    seen = state.world.observed
    names = ["made.jsonl", ".gitignore", "logs/a.log", "variants/v/logs/a.log"]
    assert set(seen.files) == {f".opbuild/{name}" for name in names}
    assert set(seen.folders) == {Folder(f"{state.folder}/{n}records") for n in ("", "variants/v/")}
