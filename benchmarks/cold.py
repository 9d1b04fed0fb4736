"""A first build, in a new folder and with empty caches."""

from collections import defaultdict

from benchmarks.loop import Bazel, Ccache, Guide, Opbuild
from benchmarks.measure import medians, show, timed
from support import toolbox


def run(cases, base, runs):
    """Print the time of each case's first build, by opbuild and by its peers."""
    for case, (workload, compiler) in cases.items():
        kinds = [Guide, Ccache, Bazel, Opbuild]
        # The guide's command compiles one file at a time, so with more it cannot be the best.
        if len(workload.sources) > 1:
            kinds.remove(Guide)
        times = defaultdict(list)
        for number in range(runs):
            for kind in kinds:
                name = kind.__name__.lower()
                folder = base / f"{case}-{number}" / f"{name}-project"
                folder.mkdir(parents=True)
                contender = kind(folder, workload, toolbox.compiler(compiler))
                times[name].append(_time_first_build(contender))
        show(case, medians(times))


def _time_first_build(contender):
    try:
        return timed(contender.build)
    finally:
        if isinstance(contender, Bazel):
            contender.run("shutdown")
