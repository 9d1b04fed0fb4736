"""Timing commands, and printing the comparison."""

import statistics
import sys
import time
from pathlib import Path

from opbuild.steps.ops.pch.header import PchCache
from support.project import Project
from support.toolbox import NEW, call

OPBUILD = Path(sys.executable).with_name("opbuild")
QUICK_RUNS = 11
"""How often to run a command that takes under a second."""


def user_project(base, name="project"):
    """Return a project as on a developer's machine: not in CI, and with no compiler wrapper."""
    project = Project(base, name)
    for variable in ("CI", "CXX", "PIP_LOG", "TOOL_CALLS"):
        del project.env[variable]
    return project


def timed(action):
    """Return the seconds that a call takes."""
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def opbuild(project, *arguments, program=OPBUILD):
    """Run the installed opbuild in a project."""
    return call(program, *arguments, cwd=project.root, env=project.env)


def settle(project):
    """Make the first no-op, once the files are old enough for opbuild to trust their stamps."""
    time.sleep(0.2)
    opbuild(project, "all")


def wait_for_precompiled_header(project):
    while PchCache(project.root / ".opbuild/pch").is_running():
        time.sleep(0.2)


def import_and_load(library, python=None):
    """Load a library in a fresh TensorFlow, as a user would to see that it works."""
    code = f"import tensorflow as tf; tf.load_op_library({str(library)!r})"
    call(python or NEW.python, "-c", code)


def in_turn(runs, **actions):
    """Return each action's median time. They take turns, so that noise affects all alike."""
    times = {name: [] for name in actions}
    for _ in range(runs):
        for name, action in actions.items():
            times[name].append(timed(action))
    return medians(times)


def medians(times):
    """Return the median of each name's list of times."""
    return {name: statistics.median(samples) for name, samples in times.items()}


def show(case, seconds):
    """Print a line that compares seconds["opbuild"] with the best of the other times."""
    ours = seconds["opbuild"]
    peers = {name: time for name, time in seconds.items() if name != "opbuild"}
    best = min(peers.values())
    others = ", ".join(f"{name} {time:.2f} s" for name, time in peers.items())
    ratios = f"{best / ours:5.1f}x as fast, {ours / best:4.2f}x the time"
    print(f"{case:<22} {ours:6.2f} s  {ratios}  ({others})", flush=True)
