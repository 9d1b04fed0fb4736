"""What a new user reads and types first: the help, and `op` without a name."""

import re
import signal
import sys

import pytest
import typer
from typer.testing import CliRunner

from opbuild.cli.commands import app

COMMANDS = list(typer.main.get_command(app).commands)
NO_OPS = f'[tensorflow]\npython = "{sys.executable}"\n'
TWO_OPS = '[ops.First]\nsources = ["first.cc"]\n[ops.Second]\nsources = ["second.cc"]\n'


def help_text(*command):
    result = CliRunner().invoke(app, [*command, "--help"], prog_name="opbuild", terminal_width=78)
    assert result.exit_code == 0
    return result.output


@pytest.mark.parametrize("command", COMMANDS)
def test_the_help_shows_no_python_types_or_braces(command):
    assert not re.search(r"[{}]|<(list|str|path)|\.\.\.\]?\.\.\.|\[\[", help_text(command))


@pytest.mark.parametrize(
    ("command", "argument"),
    [
        ("op", "[NAME...]"),
        ("check", "[NAME...]"),
        ("bench", "[NAME...]"),
        ("doctor", "[PATH]"),
        ("init", "[NAME]"),
        ("run", "CMD..."),
        ("bazel", "ARG..."),
    ],
)
def test_the_help_shows_and_describes_each_argument(command, argument):
    usage, description = help_text(command).partition("Options:")[0].split("\n", 1)
    assert usage == f"Usage: opbuild {command} [OPTIONS] {argument}"
    assert f"{argument.strip('[.]')} is " in " ".join(description.split())


@pytest.mark.parametrize("command", COMMANDS)
def test_the_help_says_which_wheel_it_means(command):
    words = " ".join(help_text(command).split())
    if command == "dist":
        assert "your ops as a wheel" in words
        assert "TensorFlow's wheel" not in words
    else:
        assert "wheel" not in re.sub("TensorFlow's wheel|wheels from `dist`", "", words)


def test_no_summary_is_cut_short_in_the_list_of_commands():
    assert "..." not in help_text().partition("Commands:")[2]


def test_op_without_a_name_builds_every_op(project):
    project.write_all({"first.cc": "", "second.cc": "", "opbuild.toml": NO_OPS + TWO_OPS})
    # This Python has no TensorFlow, so the run fails, but the report still lists its goals.
    assert {"verify:First", "verify:Second"} <= project.opbuild("op", status=4).states.keys()
    assert "verify:Second" not in project.opbuild("op", "First", status=4).states


@pytest.mark.parametrize("command", ["op", "check"])
def test_a_config_without_ops_is_an_error(project, command):
    project.write("opbuild.toml", NO_OPS)
    assert "Add an [ops.NAME] table" in project.opbuild(command, status=2).finding("config-invalid")


def test_watch_without_a_name_waits_for_ops_and_then_builds_them(project):
    project.write_all({"first.cc": "", "second.cc": "", "opbuild.toml": NO_OPS})
    with project.start("op", "--watch", "--json", "-v") as watcher:

        def next_round():
            lines = []
            while not (line := watcher.stderr.readline()).startswith("Watching"):
                assert line, lines
                lines.append(line)
            return "".join(lines)

        try:
            assert "has no ops" in next_round()
            project.write("swap", NO_OPS + TWO_OPS).rename(project.root / "opbuild.toml")
            assert {"verify:First", "verify:Second"} <= set(next_round().split())
        finally:
            watcher.send_signal(signal.SIGINT)
            watcher.communicate()
