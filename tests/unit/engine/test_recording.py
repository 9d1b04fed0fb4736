"""What is recorded after a step has run, and when the store may restore it."""

import os
import shutil

import pytest

from opbuild.engine.api import Discovered, Folder, Gate, Output
from opbuild.model.report import State
from support.fake_steps import ERROR, WARNING, FakeStep, Sandbox, raising


def swap_folder(box):
    (box.root / "old").rename(box.root / "gone")
    (box.root / "new").rename(box.root / "old")


EDITS = {
    "in.txt": lambda box: box.write("in.txt", "one"),
    "new/a.h": lambda box: box.write("new/a.h"),
    "keyed.h": lambda box: box.write("keyed/keyed.h"),
    "found.h": lambda box: box.write("found/found.h"),
    "link": lambda box: box.link("link", "new"),
    "hop": lambda box: box.link("hop", "new"),
    "old": swap_folder,
    "an input": lambda box: box.remove("in.txt"),
    None: lambda box: box.write("old/unrelated") and box.write("unrelated"),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_input_that_changes_during_the_run_leaves_the_step_stale(box, name):
    for path in ("old/a.h", "new/a.h", "keyed/keyed.h", "found/found.h"):
        box.write(path)
    box.link("hop", "old")
    box.link("link", "hop")
    read = Discovered(["link/a.h", "new/a.h"], [Folder("found")])
    step = FakeStep(folders=[Folder("keyed")], outcome={"discovered": read}, shareable=True)
    step.action = lambda job: (box.tick(), EDITS[name](box))
    box.build(step)
    reason = box.context.outcome(step).untrusted_reason
    assert reason == (name and f"{name} changed while it ran")
    assert box.context.state.store.folder.exists() == (name is None)
    if name != "an input":
        assert box.why_stale(step) == (reason or "")


@pytest.mark.parametrize(
    ("atomic", "reason"), [(True, ""), (False, "its last run failed or was stopped")]
)
def test_a_failed_run_spoils_the_last_result_unless_the_step_is_atomic(box, atomic, reason):
    step = FakeStep(atomic=atomic)
    box.build(step)
    step.outcome["findings"] = [ERROR]
    box.build(step, is_forced=True)
    assert box.why_stale(step) == reason
    assert bool(box.context.last_outcome(step)) == atomic


@pytest.mark.parametrize("mode", [0o644, 0o755])
def test_a_clone_restores_the_output_with_its_mode_result_and_warnings(box, tmp_path, mode):
    read = Discovered(["a.h"], [Folder("inc")], ["FAKE"])
    step = box.step(shareable=True, outcome={"findings": [WARNING], "discovered": read})
    step.action = lambda job: (box.root / "out.txt").chmod(mode)
    box.build(step)
    clone = Sandbox(tmp_path / "clone")
    step, path = clone.step(shareable=True), clone.root / "out.txt"
    report = clone.build(step)
    assert (report.state, step.runs, len(report.findings)) == (State.RESTORED, 0, 1)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("one", mode)
    outcome = clone.context.outcome(step)
    assert (outcome.result, outcome.discovered, outcome.outputs) == ("one", read, [path])
    assert clone.build(step).state is State.FRESH


def test_going_back_restores_the_entry_with_the_same_discovered_inputs(box):
    step = box.step(shareable=True, outcome={"discovered": Discovered(["a.h"])})
    states = []
    for name, text in [
        ("a.h", "1"),
        ("a.h", "2"),
        ("a.h", "1"),
        ("in.txt", "2"),
        ("in.txt", "one"),
    ]:
        box.write(name, text)
        states.append(box.build(step).state)
    assert states == ["ran", "ran", "restored", "ran", "restored"]
    box.remove("out.txt")
    assert box.build(step).state is State.RESTORED
    assert box.context.world.digest("out.txt") == box.context.world.digest("in.txt")
    assert box.build(step, is_forced=True).state is State.RAN


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"shareable": False}, {}),
        ({"outcome": {"reproducible": False}}, {}),
        ({"outcome": {"shortcut": "replayed"}}, {}),
        ({"outcome": {"untrusted_reason": "unsure"}}, {}),
        ({"outcome": {"discovered": Discovered(incomplete="unknown")}}, {}),
        ({}, {"shareable": False}),
        ({}, {"outputs": []}),
        ({}, {"result_type": int, "run": raising(OSError())}),
        ({}, {"drift": lambda context, result: "drifted"}),
        ({}, {"__class__": type("OtherStep", (FakeStep,), {})}),
    ],
)
def test_the_store_is_used_only_where_that_is_safe(box, tmp_path, first, second):
    box.build(box.step(**{"shareable": True, **first}))
    clone = Sandbox(tmp_path / "clone")
    step = clone.step(shareable=True)
    for name, value in second.items():
        setattr(step, name, value)
    assert clone.build(step).state is (State.FAILED if "run" in second else State.RAN)


@pytest.mark.parametrize("is_during_the_copy", [False, True])
def test_a_step_runs_if_its_stored_output_is_evicted(box, monkeypatch, is_during_the_copy):
    step = box.step(shareable=True)
    box.build(step)
    box.remove("out.txt")
    if is_during_the_copy:
        monkeypatch.setattr(Gate, "copy", raising(FileNotFoundError()))
    else:
        shutil.rmtree(box.context.state.store.folder / "blobs")
    assert box.build(step).state is State.RAN


def test_an_old_output_is_removed_only_from_the_state_folder(box):
    paths = [box.root / name for name in ("a.so", ".opbuild/old.whl", ".opbuild/kept.whl")]
    step = FakeStep(outputs=[Output(path) for path in paths])
    box.build(step)
    step.outcome["outputs"] = paths[2:]
    box.build(step, is_forced=True)
    assert list(map(os.path.exists, paths)) == [True, False, True]
    assert box.context.outcome(step).outputs == paths[2:]
