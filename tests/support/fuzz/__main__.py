"""Runs a range of seeds. A history forks, so it needs a process of its own, without threads."""

import argparse
import shutil
import tempfile
from collections import Counter
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from unittest import mock

from opbuild.engine import questions, stamps, stat_cache
from support.fuzz.blind_spots import BLIND_SPOTS
from support.fuzz.history import SETTLING_SECONDS, History
from support.fuzz.native import NativeSubject
from support.fuzz.shipping import ShippingHistory
from support.fuzz.sources import SourcesSubject
from support.fuzz.target import TargetSubject
from support.tiny_project import remove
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
    parser.add_argument(
        "--dist-every",
        type=int,
        metavar="N",
        help="give each seed that follows a multiple of N a real op, which is checked and shipped",
    )
    parser.add_argument("--native", action="store_true", help="with Bazel's own C++ rules")
    parser.add_argument("--without", choices=BLIND_SPOTS, help="leave this out of every key")
    return parser.parse_args(argv)


def hash_the_toolchain_once():
    """Return a patch that halves a clean build, which would read all of the compiler again."""
    hash_file = stat_cache.hash_file
    remembered = cache(hash_file)

    def hash_or_recall(path):
        if str(path).startswith(("/usr/", "/lib")):
            return remembered(path)
        return hash_file(path)

    return mock.patch.object(stat_cache, "hash_file", hash_or_recall)


def ask_python_once():
    """Return a patch that spares each build the start of a Python, which no move changes."""
    return mock.patch.object(questions.Printed, "ask", cache(questions.Printed.ask))


def main(argv=None):
    """Run the histories. One that fails leaves its folder behind, and names it."""
    arguments = parse(argv)
    base = Path(tempfile.mkdtemp(prefix="opbuild-fuzz-"))
    shortcuts = Counter()
    target_subject = NativeSubject if arguments.native else TargetSubject
    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(stamps, "_MARGIN_NS", SETTLING_SECONDS * 1e9))
        for patch in [
            hash_the_toolchain_once(),
            ask_python_once(),
            *BLIND_SPOTS.get(arguments.without, ()),
        ]:
            stack.enter_context(patch)
        if arguments.bazel_every:
            workspace = stack.enter_context(TinyWorkspace(base / "target"))
        for seed in range(arguments.first, arguments.first + arguments.count):
            if arguments.bazel_every and seed % arguments.bazel_every == 0:
                history = History(target_subject(workspace), seed)
            elif arguments.dist_every and (seed - 1) % arguments.dist_every == 0:
                history = ShippingHistory(base / "sources", seed)
            else:
                history = History(SourcesSubject(base / "sources"), seed)
            history.run()
            shortcuts.update(history.shortcuts)
            remove(base / "sources")
    shutil.rmtree(base)
    print(
        f"{arguments.count} sequences clean, with {shortcuts['replays']} replays and "
        f"{shortcuts['quick no-ops']} quick no-ops after a move"
    )


if __name__ == "__main__":
    main()
