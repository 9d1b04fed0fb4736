"""A `target` in the stand-in tree: an edit and a no-op, and both in a tree of TensorFlow's size."""

import itertools
import os
import sys
from functools import partial

from benchmarks.measure import (
    OPBUILD,
    QUICK_RUNS,
    import_and_load,
    in_turn,
    opbuild,
    settle,
    show,
    user_project,
    wait_for_precompiled_header,
)
from support import ops, standin, toolbox
from support.toolbox import NEW, call

FILES = 36_000
FILES_A_PACKAGE = 24
PACKAGE = f"{standin.USER_OPS}/scale"
LABEL = f"//{PACKAGE}:scale.so"
RULE = """load("//tensorflow:tensorflow.bzl", "tf_custom_op_library")
tf_custom_op_library(name = "scale.so", srcs = ["scale.cc"])
"""
# A script that runs a command and prints its peak memory in MB.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 // 10**6)
"""

_numbers = itertools.count(2)


class Target:
    """A project with one op in a tree of its own."""

    def __init__(self, base, program=OPBUILD, compiler="gcc"):
        self.compiler = toolbox.compiler(compiler)
        self.program = program
        self.project = user_project(base)
        self.project.use_wheelhouse(NEW)
        del self.project.env["PIP_COMPILE"]
        self.root = standin.make(self.project.root / "tree", "wheel", NEW)
        self.bazel = toolbox.bazel(toolbox.BAZEL, self.project.bin / "bazel", base / "bazel-root")
        self.project.write(f"tree/{PACKAGE}/BUILD", RULE)
        self.project.write(
            "opbuild.toml",
            f'[tensorflow]\nsource = "tree"\npython = "{sys.executable}"\n'
            f'[bazel]\ncc = "{self.compiler}"\n[ops.Scale]\ntarget = "{LABEL}"',
        )

    def change_source(self):
        self.project.write(f"tree/{PACKAGE}/scale.cc", ops.scale_op("Scale", next(_numbers)))

    def build(self, command=("op", "Scale")):
        opbuild(self.project, *command, program=self.program)

    def edit(self, command=("op", "Scale")):
        self.change_source()
        self.build(command)

    def shut_down(self):
        call(self.bazel, "shutdown", cwd=self.root)


class ByHand:
    """Bazel in the same tree. It has its own output base, so neither discards the other's work."""

    def __init__(self, target, output_base):
        self.target = target
        self.output_base = output_base

    def bazel(self, *arguments):
        argv = [self.target.bazel, f"--output_base={self.output_base}", *arguments]
        call(*argv, cwd=self.target.root, env=os.environ | {"CC": str(self.target.compiler)})

    def build(self):
        self.bazel("build", "--config=opt", LABEL)

    def edit(self):
        self.target.change_source()
        self.build()
        import_and_load(self.target.root / f"bazel-bin/{PACKAGE}/scale.so")


def run(compiler, base, runs):
    """Print the time of an edit and of a no-op against Bazel's, and opbuild's peak memory."""
    target = Target(base, compiler=compiler)
    peer = ByHand(target, base / "peer")
    try:
        target.edit(command=["all"])
        _compare("", target, peer, runs)
        _add_filler_files(target.project)
        target.edit(command=["all"])
        _compare(f", {FILES:,} files", target, peer, runs)
        _show_peak_memory(target.project)
    finally:
        target.shut_down()
        peer.bazel("shutdown")


def _compare(case, target, peer, runs):
    peer.build()
    target.edit()
    wait_for_precompiled_header(target.project)
    target.edit()
    show(f"edit{case}", in_turn(runs, bazel=peer.edit, opbuild=target.edit))
    peer.build()
    opbuild(target.project, "all")
    settle(target.project)
    no_op = partial(opbuild, target.project, "all")
    show(f"no-op{case}", in_turn(QUICK_RUNS, opbuild=no_op, bazel=peer.build))


def _show_peak_memory(project):
    # A command line that is new takes the full path.
    for case, words in {
        "a no-op": ["all"],
        "a first no-op": ["all", "-v"],
        "status": ["status"],
    }.items():
        peak = call(sys.executable, "-c", PEAK, OPBUILD, *words, cwd=project.root, env=project.env)
        print(f"peak memory of {case}: {peak.strip()} MB", flush=True)


def _add_filler_files(project):
    """Give the tree about as many files and packages as TensorFlow has."""
    for number in range(FILES):
        package, index = divmod(number, FILES_A_PACKAGE)
        name = f"some_kernel_file_{index}.cc" if index else "BUILD"
        project.write(
            f"tree/tensorflow/compiler/part_{package // 40}/package_{package}/{name}",
            f"# {number}\n" * 500,
        )
