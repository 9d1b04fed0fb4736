import argparse
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import loop, scale, tree, workloads

SECTIONS = {
    "one-file": partial(loop.run, workloads.ONE_FILE, "g++"),
    "clang": partial(loop.run, workloads.ONE_FILE, "clang++"),
    "resampler": partial(loop.run, workloads.RESAMPLER, "g++"),
    "ten-files": partial(loop.run, workloads.TEN_FILES, "g++"),
    "tree": tree.run,
    "scale": scale.run,
}

parser = argparse.ArgumentParser(prog="scripts/benchmark")
parser.add_argument("--runs", type=int, default=3, help="edits for each median")
parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
arguments = parser.parse_args()
if unknown := set(arguments.sections) - SECTIONS.keys():
    parser.error(f"no such section: {', '.join(unknown)}")
for name in arguments.sections or SECTIONS:
    print(f"\n== {name}", flush=True)
    with tempfile.TemporaryDirectory(prefix="opbuild-benchmark-") as folder:
        SECTIONS[name](Path(folder), arguments.runs)
