"""The edit loop on a `sources` op: the first edits, the steady state, a no-op and a clone."""

import itertools
import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.measure import (
    OPBUILD,
    QUICK_RUNS,
    import_and_load,
    in_turn,
    opbuild,
    show,
    user_project,
)
from opbuild.steps.ops.pch import PchCache
from support import standin, toolbox
from support.toolbox import NEW, call

_numbers = itertools.count(1000)


class Contender:
    """One way to build a workload and load it. A subclass supplies `build`."""

    def __init__(self, folder, workload, compiler):
        self.folder = folder
        self.workload = workload
        self.compiler = compiler
        workload.write(folder, next(_numbers))

    def edit(self):
        """Change one source to text that no cache has seen, and build."""
        self.workload.write(self.folder, next(_numbers), edit_only=True)
        self.build()


class Opbuild(Contender):
    """`opbuild op`, with its default settings."""

    def __init__(self, base, workload, compiler, program=OPBUILD):
        self.program = program
        self.project = user_project(base)
        super().__init__(self.project.root, workload, compiler)
        self.project.configure(
            NEW, f'[build]\ncompiler = "{compiler}"\n[ops.Lib]\nsources = ["*.cc"]'
        )

    def build(self):
        opbuild(self.project, "op", "Lib", program=self.program)

    def wait_for_precompiled_header(self):
        while PchCache(self.folder / ".opbuild/pch").is_running():
            time.sleep(0.2)


class Guide(Contender):
    """The command in TensorFlow's guide, with its flags already known."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        code = "import json, tensorflow as tf; s = tf.sysconfig\n"
        code += "print(json.dumps([s.get_compile_flags(), s.get_link_flags()]))"
        compile_flags, self.link_flags = json.loads(call(NEW.python, "-c", code))
        self.flags = ["-fPIC", "-O2", *compile_flags]

    def build(self):
        self.link(self.workload.sources)

    def link(self, inputs):
        argv = [self.compiler, "-shared", *inputs, "-o", "lib.so", *self.flags, *self.link_flags]
        call(*argv, cwd=self.folder)
        import_and_load(self.folder / "lib.so")


class Ccache(Guide):
    """The guide's flags, with each file compiled through ccache, in parallel."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.ccache = toolbox.conda("ccache", "ccache") / "bin/ccache"

    def build(self):
        env = {**os.environ, "CCACHE_DIR": str(self.folder / "ccache")}

        def compile_one(name):
            call(self.ccache, self.compiler, "-c", name, *self.flags, cwd=self.folder, env=env)
            return name.replace(".cc", ".o")

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            self.link(list(pool.map(compile_one, self.workload.sources)))


class Bazel(Contender):
    """A Bazel build, with its server warm from the start and without a sandbox."""

    def __init__(self, folder, workload, compiler):
        standin.make(folder, "wheel", NEW)
        super().__init__(folder, workload, compiler)
        rule = 'name = "lib.so", srcs = glob(["*.cc", "*.h"]), deps = ["@official//:framework"]'
        (folder / "BUILD").write_text(f"cc_binary({rule}, linkshared = 1)")
        self.program = toolbox.bazel(
            toolbox.BAZEL, folder.parent / "bazel", folder.parent / "bazel-root"
        )
        self.run("build", "--nobuild", "//:lib.so")

    def run(self, *arguments):
        c_compiler = self.compiler.name.replace("clang++", "clang").replace("g++", "gcc")
        cc = self.compiler.with_name(c_compiler)
        call(self.program, *arguments, cwd=self.folder, env={**os.environ, "CC": str(cc)})

    def build(self):
        self.run("build", "//:lib.so")
        import_and_load(self.folder / "bazel-bin/lib.so")


def run(workload, compiler, base, runs):
    """Print the time of each stage of the edit loop, by opbuild and by its peers."""
    compiler = toolbox.compiler(compiler)
    ours = Opbuild(base, workload, compiler)
    peers = {}
    for kind in (Guide, Ccache, Bazel):
        peers[kind.__name__.lower()] = kind(base / f"{kind.__name__}-peer", workload, compiler)
    bazel = peers["bazel"]
    try:
        everyone = {**peers, "opbuild": ours}
        cold = in_turn(1, **{name: contender.build for name, contender in everyone.items()})
        show("fresh clone", {"opbuild": _time_clone(ours, base), "its cold build": cold["opbuild"]})

        first = in_turn(1, **{name: contender.edit for name, contender in everyone.items()})
        show("first edit", first)
        show("second edit, at once", first | in_turn(1, opbuild=ours.edit))
        ours.wait_for_precompiled_header()
        show("first with the header", first | in_turn(1, opbuild=ours.edit))

        # A peer that is twice as slow as another cannot be the best.
        best = min(first[name] for name in peers)
        edits = {name: everyone[name].edit for name in everyone if first[name] < 2 * best}
        show("edit, steady state", in_turn(runs, **edits))
        bazel_no_op = partial(bazel.run, "build", "//:lib.so")
        show("no-op", in_turn(QUICK_RUNS, opbuild=ours.build, bazel=bazel_no_op))
    finally:
        bazel.run("shutdown")
        opbuild(ours.project, "clean")


def _time_clone(ours, base):
    """Return the time that it takes to build a fresh copy of a project that has been built."""

    def build_a_clone():
        clone = user_project(base, f"clone-{next(_numbers)}")
        for name in (*ours.workload.files, "opbuild.toml"):
            shutil.copy(ours.folder / name, clone.root)
        opbuild(clone, "op", "Lib")

    return in_turn(3, clone=build_a_clone)["clone"]
