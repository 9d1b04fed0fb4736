"""Which runs wait for each other."""

import fcntl
import os
from contextlib import ExitStack

import pytest

from opbuild.engine import lock
from opbuild.engine.lock import Claim
from opbuild.model import Failure
from support.fake_steps import Sandbox, raising

NEVER_WAITS = raising(AssertionError("waited"))


def test_a_second_run_names_the_first_and_then_sees_its_changes(box):
    def let_go(notice):
        assert f"(pid {os.getpid()})" in notice.text
        box.write("in.txt")
        first.close()

    state = box.state()
    before = state.world.digest("in.txt")
    with ExitStack() as first:
        first.enter_context(lock.locking(box.state(), [], NEVER_WAITS))
        assert f"(pid {os.getpid()})" in lock.lock_holder(state)
        with lock.locking(state, [], let_go):
            assert state.world.digest("in.txt") != before
            assert lock.lock_holder(state)
    assert lock.lock_holder(state) is None


@pytest.mark.parametrize(
    ("shared", "waits"), [([True], 0), ([False], 1), ([True, False], 1), ([False, True], 1)]
)
def test_only_readers_share_a_folder_even_if_it_is_removed_meanwhile(box, tmp_path, shared, waits):
    def let_go(notice):
        notices.append("another project" in notice.text)
        folder.rmdir()
        first.close()

    folder, notices, other = tmp_path / "new/venv", [], Sandbox(tmp_path / "other")
    box.link("venv", folder)
    with ExitStack() as first:
        claims = [Claim(folder, is_shared) for is_shared in shared]
        first.enter_context(lock.locking(other.state(), claims, NEVER_WAITS))
        with lock.locking(box.state(), [Claim(box.root / "venv", True)], let_go) as held:
            assert notices == [True] * waits
            assert os.fstat(held[0]).st_ino == folder.stat().st_ino


def test_a_test_command_inherits_the_locks_but_cannot_build_its_own_project(box, monkeypatch):
    state, other = box.state(), Sandbox(box.root / "other")
    claims = [Claim(box.root / "venv")]
    with lock.locking(state, claims, NEVER_WAITS):
        monkeypatch.setenv(*lock.for_child(state).popitem())
        with lock.locking(child := other.state(), claims, NEVER_WAITS):
            assert child.locked_folders == [box.root, box.root / "venv", other.root]
        with pytest.raises(Failure), lock.locking(box.state(), [], NEVER_WAITS):
            pass


def test_a_file_system_without_locks_is_an_error_for_the_project(box, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", raising(OSError("no locks")))
    assert lock.lock_holder(box.state()) is None
    with pytest.raises(OSError, match="no locks"), lock.locking(box.state(), [], NEVER_WAITS):
        pass
