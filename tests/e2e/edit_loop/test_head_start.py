"""A compile that starts before the config is read is used only if it is the right compile."""

import os
import signal
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from opbuild.cli import quick
from opbuild.steps.ops.pch.header import PchCache
from support import tiny, toolbox

HEAVY = "#pragma once\ninline int heavy() { return 1; }\n"


class Loop:
    def __init__(self, project):
        self.project, self.root = project, project.root
        self.tensorflow = project.bin / "tensorflow"
        project.write(self.tensorflow / "heavy.h", HEAVY)
        project.write("opbuild.toml", '[ops.Lib]\nsources = ["a.cc"]\ninclude_dirs = ["include"]')
        project.write("own.h", "const int own = 1;\n")

    def edit(self, value, *assignments, meanwhile=lambda: None):
        """Edit and build as the program does. `meanwhile` runs once the guess has finished."""
        start = '#include "heavy.h"\n#include "own.h"\n#include <sysexits.h>\n'
        self.project.write("a.cc", f"{start}int f() {{ return own + EX_OK + {value}; }}\n")
        time.sleep(0.02)
        with quick.head_start(["op"]) as head_start:
            self.has_guessed = bool(compilers())
            while any(each.status() != psutil.STATUS_ZOMBIE for each in compilers()):
                time.sleep(0.01)
            meanwhile()
            options = {"tensorflow": self.tensorflow, "head_start": head_start}
            report = tiny.build(self.root, *assignments, **options)
        while PchCache(self.root / ".opbuild/pch").is_running():
            time.sleep(0.05)
        return report

    @property
    def used_the_guess(self):
        return "had a head start" in (self.root / ".opbuild/logs/op-Lib.log").read_text()

    def assert_equals_a_clean_build(self):
        built = (self.root / tiny.LIBRARY).read_bytes()
        assert built == tiny.clean_build(self.root, tensorflow=self.tensorflow)


def compilers():
    return [each for each in psutil.Process().children() if "++" in each.name()]


@pytest.fixture(
    params=["g++", pytest.param("clang++", marks=[pytest.mark.clang, pytest.mark.full])]
)
def loop(request, project, monkeypatch, tmp_path):
    monkeypatch.setenv("CXX", str(toolbox.compiler(request.param)))
    monkeypatch.setenv("OPBUILD_CACHE_DIR", project.env["OPBUILD_CACHE_DIR"])
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(tempfile, "tempdir", tempfile.mkdtemp(dir=tmp_path))
    loop = Loop(project)
    for value in range(3):
        loop.edit(value)
    return loop


def test_an_edit_uses_the_guess_and_so_does_an_error(loop):
    loop.edit(10)
    assert loop.used_the_guess
    loop.assert_equals_a_clean_build()
    assert "unknown" in loop.edit("unknown").findings[0].detail
    assert list(Path(tempfile.gettempdir()).iterdir()) == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("own.h", "const int own = 2;\n"),
        ("include/sysexits.h", "#define EX_OK 7\n"),
        ("a.cc", '#include "heavy.h"\nint other() { return 5; }\n'),
    ],
)
def test_a_guess_is_dropped_if_an_input_has_changed_since(loop, name, text):
    loop.edit(10, meanwhile=lambda: loop.project.write(name, text))
    assert loop.has_guessed
    assert not loop.used_the_guess
    loop.assert_equals_a_clean_build()


def test_a_guess_is_dropped_if_a_header_that_it_read_is_gone(loop):
    shadow = loop.project.write("include/sysexits.h", "#define EX_OK 7\n")
    loop.edit(9)
    loop.edit(10, meanwhile=shadow.unlink)
    assert not loop.used_the_guess
    loop.assert_equals_a_clean_build()


def test_a_guess_with_other_flags_is_dropped(loop):
    loop.edit(10, 'build.copts=["-O0"]')
    assert (loop.has_guessed, loop.used_the_guess) == (True, False)


def test_nothing_is_guessed_for_an_undone_edit_or_a_changed_config(loop):
    loop.edit(10)
    loop.edit(2)
    assert not loop.has_guessed
    loop.project.edit("opbuild.toml", "[ops", "# A change.\n[ops")
    loop.edit(11)
    assert not loop.has_guessed


def test_an_unused_guess_is_stopped(loop, monkeypatch):
    monkeypatch.setenv("TMPDIR", tempfile.gettempdir())
    os.mkfifo(loop.root / "never.h")
    loop.project.write("a.cc", '#include "never.h"\n')
    with quick.head_start(["op"]):
        assert compilers()
        time.sleep(0.2)  # The compiler creates its own temporary files.
    assert not compilers()
    assert list(Path(tempfile.gettempdir()).iterdir()) == []


def test_a_guess_is_dropped_if_a_header_that_it_tested_for_is_gone(loop):
    test = '#if __has_include("fast.h")\nconst int own = 2;\n#else\nconst int own = 1;\n#endif\n'
    loop.project.write("own.h", test)
    optional = loop.project.write("fast.h", "")
    loop.edit(9)
    assert loop.used_the_guess
    loop.edit(10, meanwhile=optional.unlink)
    loop.assert_equals_a_clean_build()


def test_a_launcher_gets_the_usual_temporary_folder_and_signals(loop, monkeypatch, tmp_path):
    """A launcher such as sccache starts a server, which keeps both after opbuild has ended."""
    seen = tmp_path / "seen"
    report = f'echo "$TMPDIR" $(grep SigBlk /proc/self/status) > {seen}'
    launcher = loop.project.bin / "bash++"  # Unlike dash, bash keeps the signals blocked.
    toolbox.script(launcher, f'{report}\nexec {os.environ["CXX"]} "$@"')
    launcher.write_text(launcher.read_text().replace("/bin/sh", "/bin/bash"))
    monkeypatch.setenv("CXX", str(launcher))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    for value in range(10, 13):
        loop.edit(value)
    at_the_guess = []
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
    try:
        loop.edit(13, meanwhile=lambda: at_the_guess.extend(seen.read_text().split()))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    assert loop.has_guessed
    assert at_the_guess == [str(tmp_path), "SigBlk:", "0" * 16]


def test_a_guess_does_not_wait_for_a_server_that_the_compiler_started(loop, monkeypatch, tmp_path):
    wanted, ended = tmp_path / "wanted", tmp_path / "ended"
    server = f"(timeout 10 sh -c 'while [ -e {wanted} ]; do sleep 0.1; done'; touch {ended}) &"
    text = f'case "$*" in *.opbuild-tmp/a-*) {server} esac\nexec {os.environ["CXX"]} "$@"'
    monkeypatch.setenv("CXX", str(toolbox.script(loop.project.bin / "launch++", text)))
    for value in range(10, 13):
        loop.edit(value)
    ended.unlink(missing_ok=True)
    wanted.touch()
    loop.edit(13)
    has_waited = ended.exists()
    wanted.unlink()
    assert loop.used_the_guess
    assert not has_waited


def test_a_command_that_the_log_masks_is_not_saved(loop):
    for value in range(10, 13):
        loop.edit(value, 'build.copts=["-DPASSWORD=my pa55"]')
    assert "pa55" not in (loop.root / ".opbuild/head-start.json").read_text()
