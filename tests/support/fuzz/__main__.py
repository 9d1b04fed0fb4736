"""Runs a range of seeds. A history forks, so it needs a process of its own, without threads."""

import argparse
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

from support.fuzz.history import History
from support.fuzz.sources import SourcesSubject
from support.fuzz.target import TargetSubject
from support.tiny_workspace import TinyWorkspace


def parse(argv):
    parser = argparse.ArgumentParser(prog="python -m support.fuzz")
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="how many seeds")
    parser.add_argument(
        "--bazel-every",
        type=int,
        metavar="N",
        help="give each seed that is a multiple of N a Bazel target, in place of sources",
    )
    return parser.parse_args(argv)


def main(argv=None):
    """Run the histories. One that fails leaves its folder behind, and names it."""
    arguments = parse(argv)
    base = Path(tempfile.mkdtemp(prefix="opbuild-fuzz-"))
    with ExitStack() as stack:
        if arguments.bazel_every:
            workspace = stack.enter_context(TinyWorkspace(base / "target"))
        for seed in range(arguments.first, arguments.first + arguments.count):
            if arguments.bazel_every and seed % arguments.bazel_every == 0:
                History(TargetSubject(workspace), seed).run()
            else:
                History(SourcesSubject(base / "sources"), seed).run()
                shutil.rmtree(base / "sources")
    shutil.rmtree(base)
    print(f"{arguments.count} sequences clean")


if __name__ == "__main__":
    main()
