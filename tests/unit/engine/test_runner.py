"""Running, limiting and stopping child processes."""

import io
import os
import signal
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest

from opbuild.engine import reaper, runner
from opbuild.engine.process import Command, Completed
from opbuild.engine.runner import Runner, query
from opbuild.model import Code, Failure
from opbuild.model.errors import Interrupted


@pytest.fixture
def endless(monkeypatch):
    """A command that waits for input which never comes."""
    monkeypatch.setattr(runner, "_POLL_SECONDS", 0.001)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # It may be ignored.
    reader, writer = os.pipe()
    yield Command(["cat"], stdin=reader, timeout=20)
    os.close(reader)
    os.close(writer)
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize(("with_stderr", "end"), [(True, "error\n\ufffd"), (False, "\udcff")])
def test_a_command_runs_in_its_folder_and_its_output_is_returned(tmp_path, with_stderr, end):
    script = r"echo $X; pwd; echo error >&2; printf '\377'; exit 3"
    command = Command(["sh", "-c", script], tmp_path, {"X": "x"}, with_stderr=with_stderr)
    assert query(command) == Completed(3, f"x\n{tmp_path}\n{end}")


def test_a_missing_program_is_a_finding(tmp_path):
    with pytest.raises(Failure) as caught:
        query(Command([tmp_path / "absent"]))
    assert caught.value.findings[0].code is Code.TOOL_MISSING


def test_streamed_output_comes_in_whole_lines_and_only_its_ends_are_kept(monkeypatch):
    chunks = [b"a", b"b\nc", b"\r", b"", b"dd\n", b"long ", b"line", b"e\n", b"f\n", b"g\n"]
    monkeypatch.setattr(runner, "_read_chunks", lambda child: (child.wait(), chunks)[1])
    monkeypatch.setattr(runner, "_KEPT_AT_EACH_END", 4)
    monkeypatch.setattr(runner, "_LONGEST_LINE", 4)
    lines = []
    assert Runner().run(Command(["true"]), lines.append).output == "ab\nc\rf\ng"
    assert lines == ["ab\n", "c\r", "dd\n", "long line", "e\n", "f\n", "g\n"]
    assert query(Command(["true"])).output == "".join(lines)[:-1]


def test_a_command_that_takes_too_long_is_stopped(endless):
    assert query(replace(endless, timeout=1e-9)) == Completed(-signal.SIGINT, "", timed_out=True)


def test_stopping_the_runner_ends_its_command_and_starts_no_other(endless):
    stopped, pids = Runner(), []
    for _ in range(2):
        with pytest.raises(Interrupted):
            stopped.run(endless, on_start=lambda pid: (pids.append(pid), stopped.stop(15)))
    assert list(map(reaper.is_running, [os.getpid(), *pids])) == [True, False]


def test_stopping_the_runner_ends_a_step_that_is_polling():
    polling = Runner()
    polling.sleep(0)
    polling.stop(15)
    with pytest.raises(Interrupted):
        polling.sleep(0)


@pytest.mark.parametrize(
    ("jobs", "first", "second", "waits"),
    [
        (1, 1, 1, True),
        (2, 1, 1, False),
        (2, 1, "all", True),
        (2, "all", 1, True),
        (1, "all", 0, False),
    ],
)
def test_a_command_waits_until_its_job_slots_are_free(monkeypatch, jobs, first, second, waits):
    class Condition(threading.Condition):
        def wait(self, timeout=None):
            events.append("waits")
            decided.set()
            return super().wait(timeout)

    def run_second():
        limited.run(Command(["true"], jobs=second))
        events.append("ran")
        decided.set()

    monkeypatch.setattr(runner, "threading", SimpleNamespace(Condition=Condition))
    events, decided, limited = [], threading.Event(), Runner(jobs)
    limited.limit(9)
    thread = threading.Thread(target=run_second, daemon=True)
    limited.run(
        Command(["true"], jobs=first), on_start=lambda _: (thread.start(), decided.wait(20))
    )
    thread.join(20)
    assert events == ["waits"] * waits + ["ran"]


def test_the_reaper_stops_only_the_children_that_have_not_ended(monkeypatch):
    stopped = []
    monkeypatch.setattr("sys.stdin", io.StringIO("1\n2\n1\n"))
    monkeypatch.setattr(reaper, "end_groups", stopped.extend)
    reaper.main()
    assert stopped == [2]
