"""These tests really fork, and a time limit takes at least 0.1 s to reach. Keep them few."""

import multiprocessing
import os
import signal
import time

import pytest

from opbuild.probe.checker.processes.worker import Died, Worker, announce, forked_pool, within

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
PATIENT = within(60)


@pytest.fixture
def worker(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    worker = Worker(lambda: None)
    yield worker
    worker.stop()


def death_of(worker, patience, function):
    with pytest.raises(Died) as raised:
        worker.ask(patience, function)
    return raised.value


def crash():
    announce("gradient")
    os.write(2, b"Check failed: \xff")
    os.abort()


def spin():
    announce("eager")
    while True:
        pass


def wait_for_ever():
    announce("eager")
    time.sleep(60)


def test_a_crash_is_reported_with_its_own_output_and_the_next_call_gets_a_new_process(worker):
    first = worker.ask(PATIENT, os.getpid)
    worker.ask(PATIENT, os.write, 1, b"from an earlier call")
    assert worker.ask(PATIENT, os.getpid) == first != os.getpid()
    died = death_of(worker, PATIENT, crash)
    assert (died.activity, died.returncode) == ("gradient", -signal.SIGABRT)
    assert died.output == "Check failed: \ufffd"
    assert worker.ask(PATIENT, os.getpid) != first


def test_an_endless_loop_is_stopped_at_the_limit_of_the_announced_activity(worker):
    pid = worker.ask(PATIENT, os.getpid)
    died = death_of(worker, lambda activity: (0.001 if activity == "eager" else 60, 60), spin)
    assert (died.activity, died.returncode, died.slept) == ("eager", None, False)
    with pytest.raises(ChildProcessError):
        os.waitpid(pid, os.WNOHANG)


def test_a_call_that_sleeps_is_told_from_one_that_computes(worker):
    died = death_of(worker, lambda activity: (60, 0.001 if activity else 60), wait_for_ever)
    assert (died.returncode, died.slept) == (None, True)


def test_a_process_that_cannot_be_prepared_does_not_blame_the_call(tmp_path, monkeypatch):
    def prepare():
        os.write(2, b"the device is busy")
        os._exit(3)

    monkeypatch.chdir(tmp_path)
    died = death_of(Worker(prepare), PATIENT, os.getpid)
    assert (died.activity, died.returncode, died.output) == ("start", 3, "the device is busy")


def test_a_death_between_two_calls_is_seen_in_the_second(worker):
    os.kill(worker.ask(PATIENT, os.getpid), signal.SIGKILL)
    time.sleep(0.02)
    with pytest.raises(Died):
        worker.ask(PATIENT, os.getpid)


def test_the_pool_forks_even_if_the_users_code_has_set_another_start_method(monkeypatch):
    monkeypatch.setattr(multiprocessing.context._default_context, "_actual_context", None)
    multiprocessing.set_start_method("spawn")
    with forked_pool(1) as pool:
        assert pool.submit(multiprocessing.get_start_method).result() == "fork"
