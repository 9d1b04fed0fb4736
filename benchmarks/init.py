"""`init` in a project of 200 sources, of which 10 hold ops."""

from collections import defaultdict

from benchmarks.measure import medians, opbuild, show, timed, user_project
from support import ops
from support.toolbox import NEW

OPS = 10
_STANDARD = "#include <map>\n#include <string>\n#include <vector>\n"
# Each op comes with 18 sources that no op needs.
_UNNEEDED = {
    "util/text_ID.cc": (9, _STANDARD + "int text_ID(std::string s) { return s.size(); }\n"),
    "graph/pass_ID.cc": (5, ops.PRELUDE + "int pass_ID(Tensor t) { return t.dims(); }\n"),
    "tests/op_ID_test.cc": (3, '#include "gtest/gtest.h"\nTEST(Op, Case_ID) {}\n'),
    "tools/tool_ID.cc": (1, _STANDARD + "int main() { return 0; }\n"),
}


def run(base, runs):
    """Print the time of `init` against a first `all` with the config that `init` wrote."""
    times = defaultdict(list)
    for number in range(runs):
        bare, configured = (_project(base / f"{name}-{number}") for name in ("init", "all"))
        times["opbuild"].append(timed(lambda p=bare: opbuild(p, "init", "--python", NEW.python)))
        config = (bare.root / "opbuild.toml").read_text()
        assert config.count("factor_") == OPS, config
        configured.write("opbuild.toml", config)
        times["a first all"].append(timed(lambda p=configured: opbuild(p, "all")))
    show("init", medians(times))


def _project(base):
    base.mkdir()
    project = user_project(base)
    for n in range(OPS):
        project.write(f"math/factor_{n}.cc", f"float factor_{n}() {{ return {n}; }}\n")
        op = ops.scale_op(f"Scale{n}", f"factor_{n}()")
        declaration = f"{ops.PRELUDE}float factor_{n}();\n"
        project.write(f"ops/scale_{n}.cc", op.replace(ops.PRELUDE, declaration))
        for name, (count, text) in _UNNEEDED.items():
            for other in range(count):
                project.write(*(each.replace("ID", f"{n}_{other}") for each in (name, text)))
    return project
