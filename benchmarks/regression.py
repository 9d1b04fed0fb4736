"""The edit loop against another opbuild, such as the last release: `--against PROGRAM`."""

from benchmarks import tree, workloads
from benchmarks.loop import Opbuild
from benchmarks.measure import OPBUILD, QUICK_RUNS, in_turn, show
from support import toolbox


def run(other, base, runs):
    """Print the time of an edit and of a no-op, by this opbuild and by the `other` program."""
    programs = {"opbuild": OPBUILD, "other": other}
    for compiler in ("g++", "clang++"):
        contenders = {}
        for name, program in programs.items():
            folder = base / f"{compiler}-{name}"
            folder.mkdir()
            contender = Opbuild(folder, workloads.ONE_FILE, toolbox.compiler(compiler), program)
            contender.build()
            contender.edit()
            contender.wait_for_precompiled_header()
            contender.edit()
            contenders[name] = contender
        _compare(compiler, contenders, runs)

    targets = {}
    try:
        for name, program in programs.items():
            (base / name).mkdir()
            targets[name] = tree.Target(base / name, program)
            targets[name].edit(command=["all"])
        _compare("a target", targets, runs)
    finally:
        for target in targets.values():
            target.shut_down()


def _compare(case, contenders, runs):
    edits = {name: contender.edit for name, contender in contenders.items()}
    show(f"edit, {case}", in_turn(runs, **edits))
    no_ops = {name: contender.build for name, contender in contenders.items()}
    show(f"no-op, {case}", in_turn(QUICK_RUNS, **no_ops))
