"""From an edit to the new result in a running Python, against a peer's build and a restart."""

from benchmarks import loop, workloads
from benchmarks.measure import in_turn, opbuild, show
from support import toolbox
from support.live_python import LivePython
from support.toolbox import NEW

_CALL = "lib.scale(1.0)"


def run(base, runs):
    """Print a line for each compiler."""
    for name in ("g++", "clang++"):
        folder = base / name
        folder.mkdir()
        show(f"edit to result, {name}", _measure(folder, toolbox.compiler(name), runs))


def _measure(base, compiler, runs):
    """Return the median times. A peer's edit ends with an import and a load in a new process."""
    ours = loop.Opbuild(base, workloads.ONE_FILE, compiler)
    peers = {}
    for kind in (loop.Guide, loop.Ccache, loop.Bazel):
        name = kind.__name__.lower()
        peers[name] = kind(base / f"{name}-peer", workloads.ONE_FILE, compiler)
    try:
        for contender in (*peers.values(), ours):
            contender.build()
        ours.edit()
        ours.wait_for_precompiled_header()
        ours.edit()
        with LivePython(ours.project, NEW) as python:
            python.run("import importlib, lib")
            results = [python.number(_CALL)]

            def edit_and_reload():
                ours.edit()
                python.run("importlib.reload(lib)")
                results.append(python.number(_CALL))
                assert results[-1] > results[-2], "The old kernel ran."

            edits = {name: peer.edit for name, peer in peers.items()}
            return in_turn(runs, **edits, opbuild=edit_and_reload)
    finally:
        peers["bazel"].run("shutdown")
        opbuild(ours.project, "clean")
