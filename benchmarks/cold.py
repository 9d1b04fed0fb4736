"""A first build, in a new folder and with empty caches."""

from collections import defaultdict

from benchmarks.loop import Opbuild, Parallel
from benchmarks.measure import medians, show, timed
from support import toolbox


def run(workload, compiler, base, runs):
    """Print the time of a first build in CI. With empty caches, ccache and Bazel only add time."""
    times = defaultdict(list)
    for number in range(runs):
        for name, kind in {compiler: Parallel, "opbuild": Opbuild}.items():
            folder = base / f"{name}-{number}"
            folder.mkdir()
            contender = kind(folder, workload, toolbox.compiler(compiler))
            if kind is Opbuild:
                contender.project.env["CI"] = "true"
            times[name].append(timed(contender.build))
    show("first build", medians(times))
