"""The command line of scripts/benchmark."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import (
    bench,
    check,
    cold,
    cuda,
    failing,
    first_run,
    importing,
    init,
    loop,
    real_tree,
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
    "twelve-files": (workloads.TWELVE_FILES, "g++"),
}
# Each is called with a scratch folder and a number of runs.
SECTIONS = {
    **{name: partial(loop.run, *case) for name, case in CASES.items()},
    "failing": failing.run,
    "cold": partial(cold.run, workloads.ONE_FILE, "g++"),
    "cold-twelve": partial(cold.run, workloads.TWELVE_FILES, "g++"),
    "cold-twelve-clang": partial(cold.run, workloads.TWELVE_FILES, "clang++"),
    "cuda": cuda.run,
    "init": init.run,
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
parser.add_argument(
    "--real-tree",
    type=Path,
    nargs=2,
    metavar=("PROJECT", "SOURCE"),
    help="time a project that has one target op, by editing this source of the op",
)
parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
arguments = parser.parse_args()
if arguments.against:
    SECTIONS = {"regression": partial(regression.run, arguments.against.absolute())}
if arguments.real_tree:
    SECTIONS = {"real-tree": partial(real_tree.run, *map(Path.absolute, arguments.real_tree))}
if unknown := set(arguments.sections) - SECTIONS.keys():
    parser.error(f"no such section: {', '.join(unknown)}")
for name in arguments.sections or SECTIONS:
    print(f"\n== {name}", flush=True)
    with tempfile.TemporaryDirectory(prefix="opbuild-benchmark-") as folder:
        SECTIONS[name](Path(folder), arguments.runs)
