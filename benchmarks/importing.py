"""What the generated module of an installed wheel adds to `import tensorflow`."""

import os
import statistics

from benchmarks.measure import QUICK_RUNS, opbuild
from support import ops
from support.bridge import bridged_project
from support.toolbox import NEW, NEW_PATCH, call
from support.two_tensorflows import install

# Both imports are timed in one process, because processes differ by more than the module takes.
MEASURE = """
import time
started = time.perf_counter()
import tensorflow
between = time.perf_counter()
import {module}
print(between - started, time.perf_counter() - between)
"""
TABLES = """
[ops.Plain]
sources = ["plain.cc"]

[ops.Bridged]
sources = ["bridged.cc"]
xla = true
"""
MODULES = {"plain": "one op", "bridged": "one op and the XLA bridge"}
RELEASES = {NEW: "the same release", NEW_PATCH: "another patch release"}


def run(base, runs):
    """Print a line for each module and each release. The cases take turns."""
    project = bridged_project(base)
    project.configure(NEW, TABLES)
    for module in MODULES:
        project.write(f"{module}.cc", ops.scale_op(module.title()))
    opbuild(project, "dist")
    site = install(next(project.root.glob("dist/*.whl")), NEW, base / "site")

    samples = {(module, release): [] for module in MODULES for release in RELEASES}
    for _ in range(1 + max(runs, QUICK_RUNS)):
        for (module, release), times in samples.items():
            code, env = MEASURE.format(module=module), os.environ | {"PYTHONPATH": str(site)}
            times.append(list(map(float, call(release.python, "-c", code, env=env).split())))
    for (module, release), times in samples.items():
        warm = times[1:]  # The first round fills the page cache.
        tensorflow, added = map(statistics.median, zip(*warm, strict=True))
        case = f"{MODULES[module]}, {RELEASES[release]}"
        both = f"TensorFlow {tensorflow:.2f} s, the module {added * 1e3:.0f} ms"
        print(f"{case:<50} adds {added / tensorflow:.1%}  ({both})", flush=True)
