"""A round of work on a file that has never compiled."""

import itertools
import subprocess

from benchmarks.loop import Guide, Opbuild
from benchmarks.measure import OPBUILD, in_turn, opbuild, show
from benchmarks.workloads import ONE_FILE
from support import toolbox


def run(base, runs):
    """Print the time of a failing compile, from the third on, against g++ alone."""
    compiler = toolbox.compiler("g++")
    ours, peer = Opbuild(base, ONE_FILE, compiler), Guide(base / "peer", ONE_FILE, compiler)
    numbers = itertools.count()

    def fail(contender, *argv):
        name = f"undeclared{next(numbers)}"
        ONE_FILE.write(contender.folder, name)
        done = subprocess.run(argv, cwd=contender.folder, env=ours.project.env, capture_output=True)
        assert name.encode() in done.stderr, done.stderr

    rounds = {
        "opbuild": lambda: fail(ours, OPBUILD, "op", "Lib"),
        "g++": lambda: fail(peer, compiler, "-c", *ONE_FILE.sources, *peer.flags),
    }
    try:
        for _ in range(2):
            rounds["opbuild"]()
            ours.wait_for_precompiled_header()
        show("failing round", in_turn(runs, **rounds))
    finally:
        opbuild(ours.project, "clean")
