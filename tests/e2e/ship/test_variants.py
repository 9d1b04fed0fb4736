"""Several TensorFlows from one config, in one run."""

import json
import re
import shlex

import pytest

from support import ops, two_tensorflows
from support.checkpoint import Checkpoint
from support.project import Project
from support.toolbox import NEW, OLD, call

pytestmark = [pytest.mark.tensorflow, pytest.mark.xdist_group("variants")]

MODULE = "mypkg.gen_scale"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("variants"))
    two_tensorflows.declare(project, MODULE)
    project.write("mypkg/__init__.py", "")
    with Checkpoint(project, project.opbuild("all", "--all-variants")) as checkpoint:
        yield checkpoint


@pytest.fixture
def project(built):
    return built.restore()


def states(result, name):
    steps = result.document["steps"]
    return {step["variant"]: step["state"] for step in steps if step["name"] == name}


def table(result):
    """Return the rows of the table that ends a run."""
    lines = result.stderr.partition("Variant  TensorFlow")[2].splitlines()[1:-1]
    return [line.split() for line in lines]


def test_each_variant_has_its_own_outputs_and_a_row(built, project):
    libraries = {each["variant"]: each["path"] for each in built.result.document["libraries"]}
    assert libraries == {name: f"{project.root}/build/{name}/Scale.so" for name in ("old", "new")}
    assert table(built.result) == [["old", OLD.version, "ok"], ["new", NEW.version, "ok"]]
    assert not (project.root / "build/Scale.so").exists()
    assert (
        len({step["log"] for step in built.result.document["steps"] if "op:" in step["name"]}) == 2
    )


def test_a_second_run_has_nothing_to_do_and_a_third_sees_an_edit(project):
    project.opbuild("status", "--all-variants", "--check")
    for _ in range(3):  # The last of them is the quick no-op.
        again = project.opbuild("all", "--all-variants")
        assert (again.calls, set(again.states.values())) == ([], {"fresh"})
    (project.root / ".opbuild/variants/old/records/op-Scale.json").unlink()
    result = project.opbuild("all", "--all-variants")
    assert states(result, "op:Scale") == {"old": "restored", "new": "fresh"}


def test_the_module_in_the_package_picks_the_build_for_the_running_tensorflow(project):
    assert two_tensorflows.value_and_gradient(OLD.python, MODULE, project.root) == (2, 2)
    assert two_tensorflows.value_and_gradient(NEW.python, MODULE, project.root) == (3, 3)


@pytest.mark.full
def test_run_picks_its_own_variant_of_two_for_one_tensorflow(project):
    project.opbuild("all", "--set", 'ops.Scale.defines=["FACTOR=5"]')
    code = f"import {MODULE} as ops; print(float(ops.scale(1.0)))"
    assert project.plain("run", "--variant", "old", "python", "-c", code).stdout == "2.0\n"
    project.opbuild("status", "--all-variants", "--check")
    (project.root / "current").symlink_to("build/old/python")
    linked = f"{project.root}/current:{project.root}"
    assert two_tensorflows.value_and_gradient(OLD.python, MODULE, linked)[0] == 2
    project.env["PYTHONPATH"] = str(project.root / "build/python")
    assert project.plain("run", "--variant", "old", "python", "-c", code).stdout == "2.0\n"


@pytest.mark.full
def test_a_check_stays_fresh_while_other_builds_change(project):
    project.opbuild("check", "--variant", "old")
    redefine = ("--set", 'ops.Scale.defines=["FACTOR=7"]')
    for change in (("clean", "--variant", "new"), ("op", "--variant", "new", *redefine), ("op",)):
        project.opbuild(*change)
        assert project.opbuild("check", "--variant", "old").states["check:Scale"] == "fresh"


@pytest.mark.full
def test_a_new_file_in_an_output_folder_that_the_examples_list_is_seen(project):
    listing = 'import os\n\ndef examples():\n    os.listdir("build")\n    return {}\n'
    project.write("cases.py", listing)
    check = ("check", "--variant", "new", "--set", "ops.Scale.examples=cases.py")
    project.opbuild(*check)
    assert project.opbuild(*check).states["check:Scale"] == "fresh"
    project.write("build/case.npy", "")
    assert project.opbuild(*check).states["check:Scale"] != "fresh"


def test_one_failure_does_not_stop_the_rest(project):
    project.write("val.c", "#if FACTOR == 3\n#error not yet\n#endif\nint val() { return 4; }\n")
    result = project.opbuild("op", "Scale", "--all-variants", status=1)
    assert states(result, "verify:Scale") == {"old": "ran", "new": "skipped"}
    assert [finding["variant"] for finding in result.document["findings"]] == ["new"]
    assert [row[2] for row in table(result)] == ["ok", "build-failed"]


def test_all_variants_share_one_budget_of_jobs(project):
    busy = project.root / "busy"
    wrapper = f'#!/bin/sh\nmkdir {busy} || exit 9\nsleep 0.3; g++ "$@"; status=$?\n'
    project.write("cxx", f"{wrapper}rmdir {busy}; exit $status\n").chmod(0o755)
    options = ("--set", "build.compiler=./cxx", "--set", "variants.new.build.ram=2GB")
    project.write("val.c", "#error stop")
    result = project.opbuild("all", "--all-variants", *options, status=1)
    assert [("#error stop" in each["message"]) for each in result.document["findings"]] == [
        True
    ] * 2


@pytest.mark.full
def test_the_lock_covers_each_variant_and_its_advice_names_the_variant(project):
    lock = project.root / "opbuild.lock"
    assert "no pins for old and new" in project.opbuild("lock").stderr
    assert "format = 1" in lock.read_text()
    project.opbuild("lock", "--variant", "old")
    refused = project.opbuild("all", "--all-variants", "--locked", status=2)
    assert [row[2] for row in table(refused)] == ["ok", "lock-drift"]
    _, *advice = shlex.split(re.search("`(.*?)`", refused.finding("lock-drift"))[1])
    project.opbuild(*advice)
    project.opbuild("all", "--all-variants", "--locked")
    project.opbuild("all", "--dry-run", "--locked")

    project.edit("opbuild.lock", f'version = "{NEW.version}"', 'version = "2.21.0"')
    drifted = project.opbuild("all", "--all-variants", "--locked", status=2)
    assert [finding["variant"] for finding in drifted.document["findings"]] == ["new"]


@pytest.mark.full
def test_a_variant_is_cleaned_alone_or_when_it_leaves_the_config(project):
    project.opbuild("clean", "--variant", "new")
    assert sorted(path.name for path in (project.root / "build").iterdir()) == ["old"]
    project.opbuild("status", "--variant", "old", "--check")
    project.edit("opbuild.toml", "[variants.old]", "[variants.renamed]")
    project.opbuild("all", "--variant", "renamed")
    assert not (project.root / "build/old/Scale.so").exists()
    project.opbuild("clean")
    left = {path.name for path in project.root.rglob("*") if "__pycache__" not in path.parts}
    assert left - {".opbuild"} == {
        "opbuild.toml",
        "val.c",
        "scale_gradient.py",
        "mypkg",
        "__init__.py",
    }


@pytest.mark.full
def test_variants_take_turns_with_a_file_that_each_generates_in_the_project(project):
    script = "import sys; open('factor.h', 'w').write('#define N ' + sys.argv[1])"
    command = json.dumps(["python", "-c", script, "{tf_minor}"])
    generator = f'[generate.factor]\ncommand = {command}\noutputs = ["factor.h"]\n[ops.Scale]'
    project.edit("opbuild.toml", "[ops.Scale]", generator)
    project.write("val.c", '#include "factor.h"\nint val() { return N; }\n')
    project.opbuild("all", "--all-variants")
    assert two_tensorflows.value_and_gradient(OLD.python, MODULE, project.root) == (5, 5)
    assert two_tensorflows.value_and_gradient(NEW.python, MODULE, project.root) == (22, 22)


def test_a_run_path_from_origin_holds_in_the_deeper_folder(project):
    project.write("lib/seven.c", "int seven() { return 7; }")
    call("gcc", "-shared", "-fPIC", "seven.c", "-o", "libseven.so", cwd=project.root / "lib")
    project.write("val.c", "int seven(); int val() { return seven(); }")
    flags = ["-Llib", "-lseven", "-Wl,-rpath,$ORIGIN/../lib"]
    project.edit(
        "opbuild.toml",
        "[variants.old]",
        two_tensorflows.variant("v", OLD, flags) + "[variants.old]",
    )
    project.opbuild("op", "Scale", "--variant", "v")


@pytest.mark.full
def test_a_library_that_links_another_of_the_project_gets_its_own_variants(project):
    project.write("val.c", "int other(); int val() { return other(); }")
    project.write("other.cc", ops.scale_op("Other") + 'extern "C" int other() { return 7; }')
    tables = '[ops.Other]\nsources = ["other.cc"]\n[ops.Scale]\nlibs = ["build/Other.so"]'
    project.edit("opbuild.toml", "[ops.Scale]", tables)
    project.opbuild("op", "Scale", "--variant", "old")
    assert not (project.root / "build/Other.so").exists()
    assert two_tensorflows.value_and_gradient(OLD.python, MODULE, project.root) == (7, 7)


@pytest.mark.full
def test_each_package_gets_its_own_venv_and_pins(project):
    project.env["PIP_FIND_LINKS"] = f"{OLD.wheelhouse} {NEW.wheelhouse}"
    project.env |= {"PIP_NO_INDEX": "1", "PIP_COMPILE": "0"}
    for release in (OLD, NEW):
        package = f'tensorflow.package = "{release.requirement}"'
        python = f'tensorflow.python = "{release.base_python}"'
        project.edit(
            "opbuild.toml", f'tensorflow.python = "{release.python}"', f"{package}\n{python}"
        )
    project.opbuild("lock", "--all-variants")
    assert project.root.joinpath("opbuild.lock").read_text().count(".packages]") == 2
    project.opbuild("dist", "--locked")
    assert set(project.opbuild("all", "--all-variants").states.values()) <= {"fresh", "ran"}
    assert set(project.opbuild("all", "--all-variants").states.values()) == {"fresh"}
    python = project.root / ".opbuild/venv-new/bin/python"
    assert two_tensorflows.value_and_gradient(python, MODULE, project.root) == (3, 3)
    project.edit("opbuild.toml", "[variants.new]", "[variants.renamed]")
    project.opbuild("clean")
    assert not list(project.root.glob(".opbuild/*"))
