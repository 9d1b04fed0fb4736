"""The command line of scripts/benchmark."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import (
    bench,
    check,
    cold,
    first_run,
    importing,
    loop,
    regression,
    reload,
    scale,
    tree,
    workloads,
    xla,
)

# Each is a library and the compiler to build it with.
CASES = {
    "one-file": (workloads.ONE_FILE, "g++"),
    "clang": (workloads.ONE_FILE, "clang++"),
    "resampler": (workloads.RESAMPLER, "g++"),
    "ten-files": (workloads.TEN_FILES, "g++"),
}
# Each is called with a scratch folder and a number of runs.
SECTIONS = {
    **{name: partial(loop.run, *case) for name, case in CASES.items()},
    "cold": partial(cold.run, CASES),
    "first-edits": partial(loop.run_first_edits, *CASES["one-file"]),
    "target": partial(tree.run, "gcc"),
    "target-clang": partial(tree.run, "clang"),
    "first-run": first_run.run,
    "scale": scale.run,
    "reload": reload.run,
    "check": check.run,
    "bench": bench.run,
    "xla": xla.run,
    "import": importing.run,
}

parser = argparse.ArgumentParser(prog="scripts/benchmark")
parser.add_argument("--runs", type=int, default=3, help="runs for each median")
parser.add_argument("--against", type=Path, metavar="PROGRAM", help="compare with another opbuild")
parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
arguments = parser.parse_args()
if arguments.against:
    SECTIONS = {"regression": partial(regression.run, arguments.against.absolute())}
if unknown := set(arguments.sections) - SECTIONS.keys():
    parser.error(f"no such section: {', '.join(unknown)}")
for name in arguments.sections or SECTIONS:
    print(f"\n== {name}", flush=True)
    with tempfile.TemporaryDirectory(prefix="opbuild-benchmark-") as folder:
        SECTIONS[name](Path(folder), arguments.runs)
