"""`op --watch` in a large workspace looks at a few files at a time, and still sees each save."""

import signal
import sys
import time
from unittest import mock

import pytest

from support.toolbox import OLD, script

pytestmark = pytest.mark.tensorflow

FILES = 10_000
# opbuild, which writes down at each pause how many files it has looked at since the last.
COUNTING = """
import os, runpy, time
stat, sleep, looks = os.stat, time.sleep, []

def counted_stat(path, **options):
    looks.append(path)
    return stat(path, **options)

def noted_sleep(seconds):
    with open("../looks", "a") as log:
        print(len(looks), file=log)
    looks.clear()
    sleep(seconds)

os.stat, time.sleep = counted_stat, noted_sleep
runpy.run_module("opbuild", run_name="__main__")
"""


def wait_for_the_round(watcher):
    lines = []
    for line in watcher.stderr:
        if line.startswith("Watching"):
            return
        lines.append(line)
    raise AssertionError("".join(lines))


def test_a_poll_looks_at_a_part_of_the_workspace(project, tmp_path):
    project.write("workspace/WORKSPACE", "")
    for number in range(FILES):
        project.write(f"workspace/{number % 100}/{number}.h", "")
    # No build has to succeed here, so this Bazel only tells its version.
    script(project.bin / "bazel", '[ "$1" = --version ] && echo bazel 7.7.1')
    project.configure(OLD, '[ops.Lib]\ntarget = "//:lib"\nworkspace = "workspace"')
    log = tmp_path / "looks"

    with mock.patch("support.project.OPBUILD", [sys.executable, "-c", COUNTING]):
        watcher = project.start("op", "Lib", "--watch")
    with watcher:
        try:
            wait_for_the_round(watcher)
            log.write_text("")
            while len(log.read_text().split()) < 6:
                assert watcher.poll() is None
                time.sleep(0.05)
            polls = [int(count) for count in log.read_text().split()[2:6]]
            assert 0 < max(polls) < FILES / 5

            project.write("workspace/0/0.h", "// The oldest file is saved.")
            wait_for_the_round(watcher)
        finally:
            watcher.send_signal(signal.SIGINT)
            watcher.communicate()
