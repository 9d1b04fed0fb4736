"""Closed or full standard streams, and signals that come early: never a traceback."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from support.project import OPBUILD
from support.toolbox import OLD

FULL = "Cannot write to standard output: No space left on device.\n"


@pytest.fixture
def project(project):
    project.write("opbuild.toml", f'[tensorflow]\npython = "{sys.executable}"\n')
    return project


def run(project, arguments, stdout=subprocess.PIPE):
    """Run opbuild from a shell, so that the arguments may hold redirections."""
    return subprocess.run(
        ["bash", "-c", f'exec "$@" {arguments}', "bash", *OPBUILD],
        cwd=project.root,
        env=project.env,
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
    )


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize("closing", [">&-", "2>&-", "<&- >&- 2>&-"])
def test_a_command_does_its_work_with_a_stream_closed(project, closing):
    (project.root / "opbuild.toml").unlink()
    done = run(project, f"init MyOp {closing}")
    assert (done.returncode, done.stderr) == (0, "")
    assert "[ops.MyOp]" in (project.root / "opbuild.toml").read_text()


@pytest.mark.parametrize("closing", [">&-", "2>&-", "<&- 2>&-", "2>/dev/full"])
def test_an_error_keeps_its_status_with_a_stream_closed(project, closing):
    assert run(project, f"op Missing {closing}").returncode == 2


def test_a_closed_stream_stays_closed_for_the_command_that_is_run(project):
    done = run(project, "run sh -c 'test -e /proc/$$/fd/1 || echo closed >&2' >&-")
    assert (done.returncode, done.stderr) == (0, "closed\n")


@pytest.mark.parametrize("arguments", ["clean --json", "init --help", "--help", "--version"])
def test_an_answer_that_cannot_be_written_is_an_error(project, arguments):
    done = run(project, f"{arguments} >/dev/full")
    assert (done.returncode, done.stderr) == (1, f"error [build-failed]: {FULL}")


def test_a_lost_document_does_not_hide_the_commands_own_status(project):
    done = run(project, "op Missing --json >/dev/full")
    assert done.returncode == 2
    assert done.stderr.endswith(FULL)


def test_a_document_with_no_reader_is_an_error(project, closed_pipe):
    for done in (run(project, "clean --json >&-"), run(project, "clean --json", closed_pipe)):
        assert done.returncode == 1
        assert done.stderr.startswith("error [build-failed]: Cannot write to standard output: ")


def test_text_with_no_reader_is_dropped_quietly(project, closed_pipe):
    done = run(project, "--help", closed_pipe)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_full_pipe_that_does_not_block_is_waited_for(project):
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    filled = os.write(writer, b" " * (1 << 22))
    argv = [*OPBUILD, "clean", "--json"]
    with psutil.Popen(argv, cwd=project.root, env=project.env, stdout=writer) as process:
        os.close(writer)
        idle_checks = 0
        while process.poll() is None and idle_checks < 10:
            idle_checks = idle_checks + 1 if process.status() == psutil.STATUS_SLEEPING else 0
            time.sleep(0.02)
        with os.fdopen(reader) as pipe:
            assert json.loads(pipe.read()[filled:])["ok"]


@pytest.mark.full
@pytest.mark.tensorflow
@pytest.mark.parametrize(
    ("redirection", "said"), [(">/dev/full", f"warning [build-failed]: {FULL}"), (">&-", "")]
)
def test_a_build_outlives_its_progress_text(project, redirection, said):
    project.configure(OLD, '[ops.Softplus]\nbuiltin = true\ntest = ["touch", "tested"]\n')
    done = run(project, f"all {redirection}")
    assert (done.returncode, done.stderr) == (0, said)
    assert (project.root / "tested").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("module", ["typer", "pydantic"])
def test_a_signal_during_start_up_is_reported_like_any_other(project, module, number):
    hook = f"""
import os, sys
def send(event, arguments):
    if event == "import" and arguments[0] == {module!r}:
        os.kill(os.getpid(), {int(number)})
sys.addaudithook(send)
"""
    hooks = project.write("hooks/sitecustomize.py", hook).parent
    result = project.opbuild("all", status=128 + number, env={"PYTHONPATH": str(hooks)})
    assert (result.stderr, result.document["steps"]) == ("", [])
