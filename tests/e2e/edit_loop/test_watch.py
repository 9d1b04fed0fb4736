"""`op --watch`, as an editor drives it."""

import json
import signal

import pytest

from support import ops
from support.toolbox import OLD

pytestmark = pytest.mark.tensorflow

DEFINITION = (
    ops.PRELUDE + '#include "../common/spec.h"\nREGISTER_OP("Scale") SPEC .SetShapeFn(SameShape);'
)
SPEC = '#define SPEC .Input("x: float").Output("y: float")'


def test_it_follows_saves_through_errors(project):
    project.write("ops/op.cc", DEFINITION + ops.kernel_class() + ops.kernel("Scale"))
    project.write("ops/extra.cc", "int extra;")
    project.write("common/spec.h", SPEC)
    project.write("check.py", "")
    table = '[ops.Scale]\nsources = ["ops/*.cc"]\ncopts = ["-O0"]\ntest = ["python", "check.py"]\n'
    project.configure(OLD, table)

    with project.start("op", "Scale", "--watch", "--test", "--json") as watcher:

        def next_round():
            lines = []
            while not (line := watcher.stderr.readline()).startswith("Watching"):
                assert line, lines
                lines.append(line)
            return "".join(lines)

        def save(name, text):
            project.write("swap", text).rename(project.root / name)
            return next_round()

        try:
            assert "test:Scale           ran" in next_round()
            assert "ops/extra.cc:1:" in save("ops/extra.cc", "int extra = ;")
            project.write("common/new.h", "int broken = ;")
            assert "new.h:1:" in save("ops/extra.cc", '#include "../common/new.h"')
            assert "Done" in save("common/new.h", "int mended;")
            assert "ops/new.cc is new" in save("ops/new.cc", "int more;")
            shown = save("common/spec.h", SPEC + '.Attr("n: int = 1")')
            assert "- Scale(x: float32) ->" in shown
            assert "+ Scale(x: float32, n: int) ->" in shown
            assert "test-failed" in save("check.py", "exit(1)")
            config = (project.root / "opbuild.toml").read_text()
            assert "config-invalid" in save("opbuild.toml", config + "oops")
            assert "op-missing" in save("opbuild.toml", config + 'provides = ["Other"]')
        finally:
            watcher.send_signal(signal.SIGINT)
        assert json.loads(watcher.communicate()[0])["exit_code"] == watcher.returncode == 130
