import os
import sys

import pytest
import tomli

from support import ops, standin
from support.standin import USER_OPS
from support.toolbox import NEW, OLD, OLDEST_PYTHON


def config(project):
    return tomli.loads((project.root / "opbuild.toml").read_text())


@pytest.mark.full
@pytest.mark.tensorflow
@pytest.mark.parametrize(
    "release",
    [OLD, *(pytest.param(each, marks=pytest.mark.full) for each in (NEW, OLDEST_PYTHON))],
    ids=str,
)
def test_a_new_op_builds_and_passes_its_test_of_the_gradient(project, release):
    project.opbuild("init", "MyOp", "--python", release.python)
    result = project.opbuild("all")
    assert result.ran == ["clean", "op:MyOp", "verify:MyOp", "test:MyOp"]
    assert result.document["findings"] == []
    assert "Ran 2 tests" in (project.root / ".opbuild/logs/test-MyOp.log").read_text()
    checked = project.opbuild("check", "--strict").document["libraries"][0]["ops"][0]["checked"]
    assert "values" in checked
    assert all(row["reference_seconds"] for row in project.opbuild("bench").document["benchmarks"])
    project.edit("ops/my_op.cc", ".square()", ".cube()")
    assert project.opbuild("op", "MyOp", "--test", status=1).codes() == ["test-failed"]
    assert "load.examine" not in (project.root / ".opbuild/logs/verify-MyOp.log").read_text()


def test_without_a_tensorflow_it_asks_for_a_package(project):
    project.opbuild("init", "--python", sys.executable, "--set", "build.jobs=3")
    assert config(project)["tensorflow"]["package"] == "tensorflow-cpu"
    assert config(project)["build"] == {"jobs": 3}


@pytest.mark.parametrize(
    ("existing", "name"),
    [("opbuild.toml", "MyOp"), ("test_my_op.py", "MyOp"), ("a", "my_op"), ("a", "Lambda")],
)
def test_it_overwrites_nothing_and_leaves_nothing_half_made(project, existing, name):
    mine = project.write(existing, "mine")
    project.opbuild("init", name, status=2)
    assert (list(project.root.iterdir()), mine.read_text()) == ([mine], "mine")


def test_by_text_alone_it_adopts_the_sources_that_are_there(project):
    files = {
        "pkg/ops/warp.cc": 'REGISTER_OP("Pkg>Warp");\nREGISTER_OP("Pkg>WarpGrad");',
        "pkg/kernels/warp.cc": '#include "pkg/kernels/warp.h"\nREGISTER_K(Name("Pkg>Warp"))',
        "pkg/kernels/warp.h": '#include "util.h"',
        "pkg/kernels/warp_gpu.cu.cc": "",
        "pkg/kernels/util.h": "",
        "pkg/kernels/util.cc": "",
        "pkg/kernels/warp_test.cc": 'TEST(A, B) { Name("Pkg>Warp"); }',
        "other.cc": 'REGISTER_OP("Other");',
        "env/pyvenv.cfg": "",
        "env/lib/theirs.cc": 'REGISTER_OP("Theirs");',
    }
    for name, text in files.items():
        project.write(name, text)
    project.opbuild("init", "--set", "build.compiler=none")
    kernels = [f"pkg/kernels/{name}" for name in ("util.cc", "warp.cc", "warp_gpu.cu.cc")]
    assert config(project)["ops"] == {
        "Other": {"sources": ["other.cc"], "provides": ["Other"]},
        "Warp": {
            "sources": [*kernels, "pkg/ops/warp.cc"],
            "include_dirs": ["."],
            "provides": ["Pkg>Warp", "Pkg>WarpGrad"],
        },
    }


@pytest.mark.tensorflow
@pytest.mark.parametrize("release", [OLD, pytest.param(NEW, marks=pytest.mark.full)], ids=str)
def test_existing_ops_verify_with_no_edit_and_no_second_compile(project, release):
    definition = ops.definition("X").replace('"X"', "NAMED(Aaa)")
    kernel = ops.kernel_class("Seven()") + ops.kernel("Aaa")
    project.write_all(
        {
            "ops/a.cc": f'#include "api.h"\n{ops.PRELUDE}{definition}{kernel}',
            "ops/a_old.cc": ops.scale_op("Aaa"),
            "include/api.h": "#define NAMED(x) #x\nint Seven();",
            "src/entry.cpp": "int Seven() { return 7; }",
        }
    )
    result = project.opbuild("init", "--python", release.python)
    assert (result.compiles, result.document["findings"]) == (["a.cc", "entry.cpp"], [])
    assert project.opbuild("all").compiles == []
    assert project.scaled("aaa", "aaa") == 7


def test_in_a_tree_it_finds_the_ops_and_their_rules(project):
    standin.lay_out(project.root, "script")
    project.write(f"{USER_OPS}/fact.cc", 'REGISTER_OP("Fact");')
    project.write(f"{USER_OPS}/zero/zero.cc", 'REGISTER_OP("ZeroOut");')
    project.write(
        f"{USER_OPS}/zero/BUILD", 'tf_custom_op_library(name = "z.so", srcs = ["zero.cc"])'
    )
    project.opbuild("init")
    assert config(project) == {
        "build": {"cpu": "sandybridge"},
        "tensorflow": {"source": "."},
        "ops": {"ZeroOut": {"target": f"//{USER_OPS}/zero:z.so", "provides": ["ZeroOut"]}},
    }


def test_a_named_pipe_is_not_read(project):
    project.write("op.cc", 'REGISTER_OP("Warp");\n')
    for name in ("pipe.cc", "pipe.h", "BUILD", "setup.py", "CMakeLists.txt", "Makefile"):
        os.mkfifo(project.root / name)
    with project.start("init", "--set", "build.compiler=none") as process:
        try:
            process.communicate(timeout=30)
        finally:
            process.kill()
    assert config(project)["ops"]["Warp"]["sources"] == ["op.cc"]
