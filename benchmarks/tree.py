"""A source tree of TensorFlow's size: the no-op, its memory, and the edit loop on a `target`."""

import itertools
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

    def __init__(self, base, program=OPBUILD):
        self.program = program
        self.project = user_project(base)
        self.project.use_wheelhouse(NEW)
        del self.project.env["PIP_COMPILE"]
        self.root = standin.make(self.project.root / "tree", "wheel", NEW)
        _add_filler_files(self.project)
        self.bazel = toolbox.bazel(toolbox.BAZEL, self.project.bin / "bazel", base / "bazel-root")
        self.project.write(f"tree/{PACKAGE}/BUILD", RULE)
        self.project.write(
            "opbuild.toml",
            f'[tensorflow]\nsource = "tree"\npython = "{sys.executable}"\n'
            f'[ops.Scale]\ntarget = "{LABEL}"',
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


def run(base, runs):
    """Print the time of an edit and of a no-op against Bazel's, and opbuild's peak memory."""
    target = Target(base)
    project = target.project

    def peer_bazel(*arguments):
        # Its own output base, so that neither's flags discard the other's analysis.
        call(target.bazel, f"--output_base={base}/peer", *arguments, cwd=target.root)

    bazel_build = partial(peer_bazel, "build", "--config=opt", LABEL)

    def by_hand():
        target.change_source()
        bazel_build()
        import_and_load(target.root / f"bazel-bin/{PACKAGE}/scale.so")

    try:
        target.edit(command=["all"])
        bazel_build()
        show("edit a target", in_turn(runs, bazel=by_hand, opbuild=target.edit))
        bazel_build()
        settle(project)
        no_op = partial(opbuild, project, "all")
        show("no-op", in_turn(QUICK_RUNS, opbuild=no_op, bazel=bazel_build))
        for command in ("all", "status"):
            peak = call(
                sys.executable, "-c", PEAK, OPBUILD, command, cwd=project.root, env=project.env
            )
            print(f"peak memory of {command}: {peak.strip()} MB", flush=True)
    finally:
        target.shut_down()
        peer_bazel("shutdown")


def _add_filler_files(project):
    """Give the tree about as many files and packages as TensorFlow has."""
    for number in range(FILES):
        package, index = divmod(number, FILES_A_PACKAGE)
        name = f"some_kernel_file_{index}.cc" if index else "BUILD"
        project.write(
            f"tree/tensorflow/compiler/part_{package // 40}/package_{package}/{name}",
            f"# {number}\n" * 500,
        )
