"""The edit loop on a `sources` op: the first edits, the steady state, a no-op and a clone."""

import itertools
import json
import os
import shutil
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from benchmarks.measure import (
    OPBUILD,
    QUICK_RUNS,
    import_and_load,
    in_turn,
    medians,
    opbuild,
    show,
    timed,
    user_project,
    wait_for_precompiled_header,
)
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

    def build_afresh(self):
        """Build without the quick no-op, as the first run after a build must."""
        shutil.rmtree(self.folder / ".opbuild/no-ops", ignore_errors=True)
        self.build()

    def wait_for_precompiled_header(self):
        wait_for_precompiled_header(self.project)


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


class Parallel(Guide):
    """The guide's flags, with the files compiled on every core."""

    launcher = ()

    def build(self):
        def compile_one(name):
            call(*self.launcher, self.compiler, "-c", name, *self.flags, cwd=self.folder)
            return name.replace(".cc", ".o")

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            self.link(list(pool.map(compile_one, self.workload.sources)))


class Ccache(Parallel):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        ccache = toolbox.conda("ccache", "ccache") / "bin/ccache"
        self.launcher = ("env", f"CCACHE_DIR={self.folder / 'ccache'}", ccache)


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


@contextmanager
def contenders(workload, compiler, base):
    """Yield opbuild and its peers, each after its first build. The slowest peers are left out."""
    compiler = toolbox.compiler(compiler)
    ours = Opbuild(base, workload, compiler)
    peers = {}
    for kind in (Guide, Ccache, Bazel):
        peers[kind.__name__.lower()] = kind(base / f"{kind.__name__}-peer", workload, compiler)
    bazel = peers["bazel"]
    if len(workload.sources) > 1:  # It compiles every file again, so it cannot be the best.
        del peers["guide"]
    try:
        for contender in (ours, *peers.values()):
            contender.build()
        yield ours, peers
    finally:
        bazel.run("shutdown")
        opbuild(ours.project, "clean")


def run(workload, compiler, base, runs):
    """Print the time of an edit in the steady state, and of a no-op."""
    with contenders(workload, compiler, base) as (ours, peers):
        ours.edit()
        ours.wait_for_precompiled_header()
        ours.edit()
        edits = {name: peer.edit for name, peer in peers.items()}
        show("edit, steady state", in_turn(runs, opbuild=ours.edit, **edits))
        bazel_no_op = partial(peers["bazel"].run, "build", "//:lib.so")
        show("no-op", in_turn(QUICK_RUNS, opbuild=ours.build, bazel=bazel_no_op))
        show("first no-op", in_turn(QUICK_RUNS, opbuild=ours.build_afresh, bazel=bazel_no_op))


def run_first_edits(workload, compiler, base, runs):
    """Print the time of a fresh clone, and of each edit before the steady state."""
    with contenders(workload, compiler, base) as (ours, peers):
        stages, of_peers = defaultdict(list), defaultdict(list)
        for _ in range(runs):
            opbuild(ours.project, "clean")
            stages["fresh clone"].append(timed(ours.build))
            stages["first edit"].append(timed(ours.edit))
            stages["second edit, at once"].append(timed(ours.edit))
            ours.wait_for_precompiled_header()
            stages["first with the header"].append(timed(ours.edit))
            # An edit with the header is stored only with g++, so the clone gets a plain one.
            workload.write(ours.folder, next(_numbers), edit_only=True)
            opbuild(ours.project, "op", "Lib", "--set", "build.pch=false")
            for name, peer in peers.items():
                of_peers[name].append(timed(peer.edit))
        for stage, seconds in medians(stages).items():
            show(stage, {"opbuild": seconds, **medians(of_peers)})
