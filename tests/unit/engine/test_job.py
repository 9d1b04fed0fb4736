"""What a running step can do: run commands, log them, and start one early."""

from pathlib import Path

import pytest

from opbuild.engine.api import Command
from opbuild.engine.runner import MemoryWatch, Runner
from opbuild.engine.standby import Standbys
from opbuild.model.report import ToolOutput
from support.fake_steps import SECRET_URL, FakeStep

ANSWER = Command(["sh", "-c", 'read request; echo "got $request"'])


def test_commands_are_counted_and_logged_with_their_output_but_without_secrets(box, monkeypatch):
    def action(job):
        job.run(Command(["echo", SECRET_URL]))
        job.stream(Command(["echo", "loud"]), lines.append, str.upper)
        standby = job.start(ANSWER)
        standby.send("it")
        assert standby.result(60).ok
        assert (job.commands_run, len(watched)) == (3, 3)

    lines, watched = [], []
    monkeypatch.setattr(MemoryWatch, "add", lambda self, pid: watched.append(pid))
    log = Path(box.build(FakeStep(action=action), variant="v").log).read_text()
    assert log.endswith(f"\n$ echo loud\nLOUD\n$ {ANSWER}\ngot it\n")
    assert (log.count("example.invalid"), log.count("hunter2"), lines) == (2, 0, ["LOUD"])
    assert ToolOutput("v/copy", "LOUD") in box.events


@pytest.mark.parametrize("jobs", [1, 2])
def test_one_command_is_started_early_if_there_is_a_spare_job(monkeypatch, jobs):
    runner, started = Runner(jobs), []
    monkeypatch.setattr(runner, "run", lambda command, on_start: started.append(command.argv[0]))
    standbys = Standbys(runner)
    for name in "ab":
        standbys.start_early(Command([name]))
    for name in "caa":
        standbys.take(Command([name])).cancel()
    assert "".join(started) == {1: "caa", 2: "aca"}[jobs]


def test_a_standby_that_does_not_answer_in_time_is_killed():
    completed = Standbys(Runner()).take(ANSWER).result(0)
    assert (completed.timed_out, completed.returncode) == (True, -9)
