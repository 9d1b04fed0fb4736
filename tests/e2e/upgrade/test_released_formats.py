"""Stored files of the first release. Unlike test_upgrade.py, these tests need no git history."""

import json
import shutil

import pytest

from support import prebuilt, standin
from support.first_release import fields
from support.toolbox import REPOSITORY, script

SAMPLES = REPOSITORY / "tests/released"
BUILT = {
    "record.json": "build/Scale.so.opbuild.json",
    "module.txt": "build/python/scale.py",
    "stub.txt": "build/python/scale.pyi",
    "made.jsonl": ".opbuild/made.jsonl",
}


def sample(name):
    return json.loads((SAMPLES / name).read_text())


@pytest.fixture
def with_a_tree(project):
    standin.lay_out(project.root / "tree", "script", {"BAZEL_VERSION": "7.7.1"})
    script(project.bin / "bazel", "echo bazel 7.7.1")  # Only its version is asked.
    return project


@pytest.fixture
def built(project):
    """A project with the outputs and the ledger that the release left."""
    project.write("opbuild.toml", '[ops.Scale]\nsources = ["val.c"]\n')
    project.write("val.c", prebuilt.DEFINES_VAL)
    project.write("build/Scale.so", "library")
    for name, place in BUILT.items():
        project.write(place, (SAMPLES / name).read_text())
    return project


def test_every_key_is_accepted_and_the_steps_keep_their_names(with_a_tree):
    project = with_a_tree
    shutil.copy(SAMPLES / "every_key.toml", project.root / "opbuild.toml")
    project.write("val.c", "")
    project.write("workspace/WORKSPACE", "")

    assert project.opbuild("all", "--dry-run").states.keys() >= {
        *("compiler", "bazel", "bazel-cc", "bazel:workspace", "clean", "compile_commands"),
        *("environment", "configure", "build_pip_package", "install", "tensorflow"),
        *("op:FromSources", "verify:FromSources", "test:FromSources"),
        *("op:FromATarget", "verify:FromATarget", "verify:BuiltIn"),
    }


def test_the_lock_of_a_tree_is_read(with_a_tree):
    project = with_a_tree
    project.write("opbuild.toml", '[tensorflow]\nsource = "tree"\npython = "python3"\n')
    shutil.copy(SAMPLES / "tree.lock", project.root / "opbuild.lock")
    refused = project.opbuild("all", "--locked", status=2)
    assert "request.python: locked 3.9, found 3.1" in refused.finding("lock-drift")


def test_a_finding_keeps_its_fields(built):
    before, now = sample("error.json"), built.opbuild("op", "Nope", status=2).document
    assert fields(before) <= fields(now)
    assert (now["schema"], now["findings"][0]["code"]) == (1, before["findings"][0]["code"])


@pytest.mark.tensorflow
def test_all_replaces_the_releases_outputs_and_keeps_their_fields(built):
    prebuilt.declare(built, keys='test = ["true"]\n')
    before = sample("all.json")

    result = built.opbuild("all")

    assert fields(before) <= fields(result.document)
    assert {step["name"] for step in before["steps"]} <= result.states.keys()
    assert before["libraries"][0]["ops"][0].items() <= (
        result.document["libraries"][0]["ops"][0].items()
    )
    assert fields(sample("record.json") | {"inputs": {}}) <= fields(built.record("build/Scale.so"))
    assert built.scaled("scale", "scale") == 2
    built.opbuild("clean")
    assert sorted(path.name for path in built.root.iterdir()) == ["opbuild.toml", "val.c"]
