"""A command's environment, and how it is shown."""

from pathlib import Path

from opbuild.engine.process import Command, Completed
from support.fake_steps import SECRET_URL


def test_a_command_changes_or_replaces_the_environment(monkeypatch):
    for name in ("KEPT", "SET", "REMOVED"):
        monkeypatch.setenv(name, "old")
    env = {"SET": "", "REMOVED": None}
    environment = Command([], env=env).environment
    assert (environment["KEPT"], environment["SET"], "REMOVED" in environment) == ("old", "", False)
    assert Command([], env=env, inherits=False).environment == {"SET": ""}


def test_a_command_is_shown_as_a_shell_line_without_secrets():
    command = Command(["cc"], Path("/a b"), {"X": "1 2"}, inherits=False)
    assert str(command.with_arguments([Path("c d")])) == "cd '/a b' && env -i X='1 2' cc 'c d'"
    assert "hunter2" not in str(Command(["cc", SECRET_URL], env={"X": SECRET_URL}))


def test_a_command_is_ok_only_if_it_exits_with_zero_in_time():
    ends = [Completed(0, ""), Completed(1, ""), Completed(-9, ""), Completed(0, "", timed_out=True)]
    assert [end.ok for end in ends] == [True, False, False, False]
