"""`opbuild bench`: what is timed, and against what. scripts/benchmark tests the times."""

import pytest

from support import corpus, prebuilt
from support.toolbox import NEW, OLD, call

pytestmark = pytest.mark.tensorflow

KEPT = ".opbuild/timed/release/Scale"
AWKWARD = f"""
#include "{corpus.FOLDER}/corpus.h"
ELEMENTWISE(Crashes, (abort(), x))
ELEMENTWISE(Hangs, (std::this_thread::sleep_for(std::chrono::hours(1)), x))
UNARY_OP(Refuses).SetShapeFn(UnchangedShape);
KERNEL(Refuses) {{ REQUIRE(false, "never"); }}
REGISTER_OP("Seven").Output("y: float").SetShapeFn(ScalarShape);
KERNEL(Seven) {{ OUTPUT(float, y, 0, {{}}); y(0) = 7; }}
UNARY_OP(Twice).SetShapeFn(UnchangedShape);
KERNEL(Twice) {{
  REQUIRE(Rank(c, 0) > 0, "x must not be a scalar");
  OUTPUT(float, y, 0, Shape(c, 0));
  y = Flat<float>(c, 0) * 2.f;
}}
"""


def rows(result):
    return result.document["benchmarks"]


def kept_builds(project):
    return {path.stem: path.read_bytes() for path in (project.root / KEPT).iterdir()}


def test_an_op_is_timed_against_its_reference_though_the_last_build_does_not_load(project):
    project.write("reference.py", "def scale(x):\n    return 2 * x\n")
    prebuilt.declare(project, keys='reference = "reference.py"\n')
    project.write(f"{KEPT}/last.so", "This build is for another machine.")
    result = project.opbuild("bench")
    assert [row["inputs"] for row in rows(result)[:2]] == ["float32[10, 10]", "float32[100, 100]"]
    for row in rows(result):
        assert min(row["seconds"], row["reference_seconds"], row["overhead_seconds"]) > 0
        assert row["previous_seconds"] is None
    assert "against the reference" in result.stderr
    assert result.stderr.count("The previous build was not timed, because it does not load") == 1
    assert not list((project.root / "build").glob(".*"))


@pytest.mark.full
def test_the_last_other_build_is_kept_for_each_profile_until_clean(project):
    library = project.root / "build/Scale.so"
    prebuilt.declare(project)
    project.opbuild("bench")
    old = library.read_bytes()
    project.edit("val.c", "2", "3")
    for _ in range(2):
        assert rows(project.opbuild("bench"))[0]["previous_seconds"]
        assert kept_builds(project) == {"before-last": old, "last": library.read_bytes()}
    assert not rows(project.opbuild("bench", "--profile", "profiling"))[0]["previous_seconds"]
    project.opbuild("clean")
    assert not (project.root / ".opbuild").exists()


@pytest.mark.full
def test_the_previous_build_finds_its_dependency_by_origin_or_else_gets_a_note(project):
    project.write("deps/two.c", "int two() { return 2; }")
    call("gcc", "-shared", "-fPIC", "two.c", "-o", "libtwo.so", cwd=project.root / "deps")
    linkopts = ["-Ldeps", "-ltwo", "-Wl,-rpath,$ORIGIN/../deps"]
    prebuilt.declare(project, "int two(); int val() { return two(); }", linkopts)
    project.opbuild("bench")
    project.edit("val.c", "return two()", "return 1 + two()")
    assert rows(project.opbuild("bench"))[0]["previous_seconds"]

    (project.root / "deps/libtwo.so").unlink()
    prebuilt.declare(project)
    row = rows(project.opbuild("bench"))[0]
    assert row["previous_seconds"] is None
    assert "does not load" in row["notes"][0]
    assert "libtwo.so" in row["notes"][0]


@pytest.mark.full
def test_ops_that_cannot_be_timed_are_named_and_the_others_are_timed(project):
    project.write("ops.cc", AWKWARD)
    project.write("reference.py", "import numpy\ndef twice(x):\n    return 2 * numpy.array(x)\n")
    project.write(
        "examples.py", 'def examples():\n    return {"Twice": [{"x": [1.0]}, {"x": 1.0}]}'
    )
    keys = 'reference = "reference.py"\nexamples = "examples.py"\n'
    project.configure(OLD, f'[ops.Lib]\nsources = ["ops.cc"]\n{keys}[build]\npch = false\n')
    result = project.opbuild("bench", status=3, env={"OPBUILD_CALL_TIMEOUT": "1"})
    found = {op: each[0]["code"] for op, each in corpus.findings_by_op(result).items()}
    assert found == {
        "Crashes": "call-crash",
        "Hangs": "call-timeout",
        "Refuses": "op-unchecked",
        "Seven": "op-unchecked",
        "Twice": "call-failed",
    }
    sizes = [f"float32[{size}]" for size in (10**2, 10**4, 10**6)]
    assert [row["inputs"] for row in rows(result)] == [*sizes, "example 1: float32[1]"]
    for row in rows(result):
        assert row["reference_seconds"] is None
        assert "tf.function cannot trace it: NotImplementedError" in row["notes"][0]

    project.write("ops.cc", AWKWARD + "ELEMENTWISE(Added, 3 * x)\n")
    project.opbuild("op")
    result = project.opbuild("bench", "Added")
    notes = {(row["op"], *row["notes"]) for row in rows(result)}
    assert notes == {("Added", "The previous build was not timed, because it has no such op.")}


@pytest.mark.full
@pytest.mark.parametrize("release", [OLD, NEW], ids=str)
def test_a_built_in_op_is_timed_in_each_variant_unless_it_changes_a_resource(project, release):
    tables = "[ops.ReadVariableOp]\nbuiltin = true\n[ops.AssignAddVariableOp]\nbuiltin = true\n"
    project.configure(release, f"{tables}[variants.a]\n[variants.b]\n")
    result = project.opbuild("bench", "--all-variants")
    timed = [(row["variant"], row["op"], row["inputs"]) for row in rows(result)]
    assert timed == [(variant, "ReadVariableOp", "handle") for variant in "ab"]
    assert result.codes("warning") == ["op-unchecked"] * 2
    assert "AssignAddVariableOp was not timed, because it may change its resource" in result.stderr
    names = [step["name"] for step in result.document["steps"]]
    assert all(name.startswith("bench:") for name in names[-4:])
