"""When a step is stale, and the reason that the user is given."""

import pytest

from opbuild.engine import freshness
from opbuild.engine.api import Context, Discovered, Folder, Key
from opbuild.engine.records import Record
from support.fake_steps import SECRET_URL, FakeStep

CHANGES = {
    None: lambda box, step: box.write("in.txt", "one"),
    "in.txt changed": lambda box, step: box.write("in.txt"),
    "a.h is gone": lambda box, step: box.remove("a.h"),
    "missing.h is new": lambda box, step: box.write("missing.h"),
    "inc changed": lambda box, step: box.write("inc/new.h"),
    "the SDK changed": lambda box, step: box.write("sdk/new.h"),
    "std changed from unset to 17": lambda box, step: step.settings.update(std="17"),
    "the command has gained -g": lambda box, step: step.words.append("-g"),
    "the command changed": lambda box, step: step.words.reverse(),
    "its output out.txt changed": lambda box, step: box.write("out.txt"),
    "its output out.txt is gone": lambda box, step: box.remove("out.txt"),
    "one drifted": lambda box, step: setattr(step, "drift", lambda _, was: f"{was} drifted"),
    "runs every time": lambda box, step: setattr(step, "always_runs", True),
    "no earlier result": lambda box, step: setattr(step, "result_type", int),
}


@pytest.mark.parametrize("reason", CHANGES)
def test_each_change_makes_a_step_stale_for_its_own_reason(box, reason):
    box.write("a.h")
    read = Discovered(["a.h", "missing.h"], [Folder("inc"), Folder("sdk", label="the SDK")])
    step = box.step(words=["-a", SECRET_URL], outcome={"discovered": read})
    box.build(step)
    CHANGES[reason](box, step)
    verdict = freshness.judge(step, Context(box.state()))
    assert verdict.reason == reason
    assert verdict.inputs_changed == (reason in list(CHANGES)[1:9])


def test_a_variable_that_the_tool_read_is_an_input_but_is_not_written_down(box, monkeypatch):
    monkeypatch.setenv("FAKE", "hunter2")
    step = FakeStep(words=[SECRET_URL], outcome={"discovered": Discovered(variables=["FAKE"])})
    box.build(step)
    assert box.why_stale(step) == ""
    assert "hunter2" not in (box.root / ".opbuild/records/copy.json").read_text()
    monkeypatch.setenv("FAKE", "other")
    assert box.why_stale(step) == "$FAKE changed"


def test_a_shortcut_is_fresh_only_in_a_run_that_allows_shortcuts_and_is_not_forced(box):
    step = FakeStep(outcome={"shortcut": "it was replayed"})
    box.build(step)
    assert box.why_stale(step) == "it was replayed"
    assert box.why_stale(step, allows_shortcuts=True) == ""
    assert box.why_stale(step, allows_shortcuts=True, is_forced=True) == "--clean was given"


def test_a_step_outside_the_run_is_judged_by_the_recorded_results_of_its_needs(box):
    need = FakeStep("need")
    step = box.step(needs=[need])
    step.key = lambda context: Key({"text": context.result(need)}, labels={"text": "the text"})
    assert freshness.changed_since_last_run(step, Context(box.state())) == "need has no result"
    box.build(step)
    box.remove("out.txt")
    assert freshness.changed_since_last_run(step, Context(box.state())) is None
    box.write("in.txt")
    box.build(need)
    assert freshness.changed_since_last_run(step, Context(box.state()))
    box.context.state.put_record("need", Record(is_finished=False))
    assert freshness.changed_since_last_run(step, box.context) == "the text changed from one to two"


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ({"a": "", "b": "1"}, {"b": "1"}, ['a changed from "" to unset']),
        ({"a": "x" * 60}, {"a": ""}, [f'a changed from {"x" * 60} to ""']),
        ({"a": "x" * 61}, {"a": "1"}, ["a changed"]),
        ({"a": "1"}, {"a": "at " + "0f" * 16}, ["a changed"]),
    ],
)
def test_the_values_of_a_setting_are_shown_only_if_they_are_readable(old, new, changes):
    assert freshness.setting_changes(old, new, {}) == changes


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ("-c -O1", "-c -O2", "has -O2 in place of -O1"),
        ("a b c d", "a", "has lost b, c, d"),
        ("", "a a b c d", "has gained a, b, c, and 1 more"),
        ("0" * 32, "1" * 32, "changed"),
    ],
)
def test_a_changed_command_is_described_by_a_few_of_its_arguments(old, new, change):
    assert freshness.command_change(old.split(), new.split()) == f"the command {change}"
