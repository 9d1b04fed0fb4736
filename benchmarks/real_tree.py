"""A `target` in a real tree, which you have set up and built with opbuild."""

import itertools
import json
import os
import re
import shlex
from functools import partial
from types import SimpleNamespace

from benchmarks.measure import (
    QUICK_RUNS,
    import_and_load,
    in_turn,
    opbuild,
    settle,
    show,
    wait_for_precompiled_header,
)
from support.toolbox import call


def run(folder, source, base, runs):
    """Print the time of an edit and of a no-op. The project has one op, and `source` is its file.

    The peer runs opbuild's own Bazel command in another output base. Give it a disk cache.
    """
    project = SimpleNamespace(root=folder, env={**os.environ, "CI": ""})
    (library,) = json.loads(opbuild(project, "all", "--json"))["libraries"]
    python = opbuild(project, "run", "python", "-c", "import sys; print(sys.executable)").strip()
    dry_run = opbuild(project, "all", "--dry-run", "-v")
    command = re.search(rf"^op:{library['name']}: (cd .*)", dry_run, re.MULTILINE)[1]
    startup, build = command.split(" build ", 1)
    bazel = f"{startup} --output_base={shlex.quote(str(base / 'peer'))}"
    built = build.split()[-1].lstrip("/").replace(":", "/")
    build_by_hand = partial(call, "sh", "-c", f"{bazel} build {build}")
    original, numbers = source.read_text(), itertools.count(os.getpid() * 1000)

    def change():
        source.write_text(f"{original}int benchmark_edit() {{ return {next(numbers)}; }}\n")

    def edit():
        change()
        opbuild(project, "op")

    def edit_by_hand():
        change()
        build_by_hand()
        import_and_load(next(base.glob(f"peer/execroot/*/bazel-out/*/bin/{built}")), python)

    try:
        build_by_hand()
        edit()
        wait_for_precompiled_header(project)
        edit()
        show("edit", in_turn(runs, bazel=edit_by_hand, opbuild=edit))
        build_by_hand()
        opbuild(project, "all")
        settle(project)
        no_op = partial(opbuild, project, "all")
        show("no-op", in_turn(QUICK_RUNS, opbuild=no_op, bazel=build_by_hand))
    finally:
        source.write_text(original)
        call("sh", "-c", f"{bazel} clean --expunge")
