"""A first build, in a new folder and with empty caches."""

import statistics
from collections import defaultdict

from benchmarks.loop import Bazel, Ccache, Guide, Opbuild
from benchmarks.measure import show, timed
from support import toolbox


def run(cases, base, runs):
    for case, (workload, compiler) in cases.items():
        # The guide's command compiles one file at a time, so with more it cannot be the best.
        kinds = [*([Guide] if len(workload.sources) == 1 else []), Ccache, Bazel, Opbuild]
        times = defaultdict(list)
        for number in range(runs):
            for kind in kinds:
                name = kind.__name__.lower()
                folder = base / f"{case}-{number}" / f"{name}-project"
                folder.mkdir(parents=True)
                times[name].append(_first_build(kind(folder, workload, toolbox.compiler(compiler))))
        show(case, {name: statistics.median(each) for name, each in times.items()})


def _first_build(contender):
    try:
        return timed(contender.build)
    finally:
        if isinstance(contender, Bazel):
            contender.run("shutdown")
