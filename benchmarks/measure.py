"""Timing commands, and printing the comparison."""

import statistics
import sys
import time
from pathlib import Path

from support.project import Project
from support.toolbox import NEW, call

OPBUILD = Path(sys.executable).with_name("opbuild")
QUICK_RUNS = 11
"""For commands that take under a second."""


def user_project(base, name="project"):
    """A project as on a developer's machine: not in CI, and with no wrapper on the compiler."""
    project = Project(base, name)
    for variable in ("CI", "CXX", "PIP_LOG", "TOOL_CALLS"):
        del project.env[variable]
    return project


def timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def opbuild(project, *arguments):
    return call(OPBUILD, *arguments, cwd=project.root, env=project.env)


def import_and_load(library):
    code = f"import tensorflow as tf; tf.load_op_library({str(library)!r})"
    call(NEW.python, "-c", code)


def in_turn(runs, **actions):
    """The median time of each action. Taking turns spreads the machine's noise over all of them."""
    times = {name: [] for name in actions}
    for _ in range(runs):
        for name, action in actions.items():
            times[name].append(timed(action))
    return {name: statistics.median(each) for name, each in times.items()}


def show(case, seconds):
    """`seconds` has opbuild's time and its peers'."""
    ours = seconds["opbuild"]
    peers = {name: time for name, time in seconds.items() if name != "opbuild"}
    best = min(peers.values())
    others = ", ".join(f"{name} {time:.2f} s" for name, time in peers.items())
    ratios = f"{best / ours:5.1f}x as fast, {ours / best:4.2f}x the time"
    print(f"{case:<22} {ours:6.2f} s  {ratios}  ({others})", flush=True)
