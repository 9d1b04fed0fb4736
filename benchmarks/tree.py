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
RULE = """load("//tensorflow:tensorflow.bzl", "tf_custom_op_library")
tf_custom_op_library(name = "scale.so", srcs = ["scale.cc"])
"""
# A script that runs a command and prints its peak memory in MB.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 // 10**6)
"""


def run(base, runs):
    """Print the time of an edit and of a no-op against Bazel's, and opbuild's peak memory."""
    project = user_project(base)
    numbers = itertools.count(2)
    project.use_wheelhouse(NEW)
    del project.env["PIP_COMPILE"]
    root = standin.make(project.root / "tree", "wheel", NEW)
    _add_filler_files(project)
    bazel = toolbox.bazel(toolbox.BAZEL, project.bin / "bazel", base / "bazel-root")
    target = f"//{PACKAGE}:scale.so"
    project.write(f"tree/{PACKAGE}/BUILD", RULE)
    project.write(
        "opbuild.toml",
        f'[tensorflow]\nsource = "tree"\npython = "{sys.executable}"\n'
        f'[ops.Scale]\ntarget = "{target}"',
    )

    def edit():
        project.write(f"tree/{PACKAGE}/scale.cc", ops.scale_op("Scale", next(numbers)))

    def bazel_build():
        # Its own output base, so that neither's flags discard the other's analysis.
        call(bazel, f"--output_base={base}/peer", "build", "--config=opt", target, cwd=root)

    def by_hand():
        edit()
        bazel_build()
        import_and_load(root / f"bazel-bin/{PACKAGE}/scale.so")

    def with_opbuild():
        edit()
        opbuild(project, "op", "Scale")

    try:
        edit()
        opbuild(project, "all")
        bazel_build()
        show("edit a target", in_turn(runs, bazel=by_hand, opbuild=with_opbuild))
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
        call(bazel, "shutdown", cwd=root)
        call(bazel, f"--output_base={base}/peer", "shutdown", cwd=root)


def _add_filler_files(project):
    """Give the tree about as many files and packages as TensorFlow has."""
    for number in range(FILES):
        package, index = divmod(number, FILES_A_PACKAGE)
        name = f"some_kernel_file_{index}.cc" if index else "BUILD"
        project.write(
            f"tree/tensorflow/compiler/part_{package // 40}/package_{package}/{name}",
            f"# {number}\n" * 500,
        )
