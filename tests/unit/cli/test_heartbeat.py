"""The time that a long step has left."""

import pytest

from opbuild.cli import heartbeat


@pytest.mark.parametrize(("last", "says"), [(7200, " (about 2 h 00 min left)"), (5, "")])
def test_a_long_step_gives_the_time_left_by_its_last_run(monkeypatch, last, says):
    monkeypatch.setattr(heartbeat.time, "monotonic", lambda: 0.0)
    assert heartbeat.RunningStep(last).elapsed.partition(" s")[2] == says


def test_a_long_step_is_estimated_from_its_recent_rate(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(heartbeat.time, "monotonic", lambda: now[0])
    running = heartbeat.RunningStep(last_seconds=20)
    for seconds, done in ((60, 900), (600, 1000), (1200, 1100)):
        now[0] = seconds
        running.advance("", (done, 2300))
    assert running.elapsed.endswith("(about 2 h 00 min left for the known actions)")


def test_without_recent_progress_the_last_run_gives_the_estimate(monkeypatch):
    now = [0]
    monkeypatch.setattr(heartbeat.time, "monotonic", lambda: now[0])
    running = heartbeat.RunningStep(last_seconds=3 * 3600)
    now[0] = 1200
    running.advance("", (1000, 1001))
    assert running.elapsed.endswith("(about 2 h 40 min left)")


def test_a_step_has_no_activity_until_it_reports_progress():
    running = heartbeat.RunningStep()
    assert running.activity == ""
    running.advance("Compiling", None)
    assert running.activity == "Compiling"
