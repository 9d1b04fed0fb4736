"""The same bytes from the same inputs, the record beside them, and the key for a CI cache."""

import hashlib
import json
import shutil

import pytest

from support import ops, toolbox
from support.checkpoint import Checkpoint
from support.project import Project
from support.toolbox import NEW, OLD

pytestmark = [pytest.mark.tensorflow, pytest.mark.xdist_group("reproducible")]

LIBRARY = "build/Scale.so"
SECRET = "hunter2"
TABLE = f"""
[ops.Scale]
sources = ["ops/*.cc"]
include_dirs = ["include"]
copts = ["-O0", "-g1"]
defines = ['ORIGIN="https://me:{SECRET}@example.invalid"']
"""
# Both of these would name the folder that the file was compiled in.
PLACES = '#include "factor.h"\nconst char* places[] = {__FILE__, kHeader};\n'
# As the first release wrote it. Every later one must read it.
FORMAT_1_RECORD = """{"format": 1, "opbuild": "0.1.0", "digest": "DIGEST",
 "tensorflow": {"version": "2.5.1", "commit": "8222c1cfc86", "cxx11_abi": 0, "cuda": null,
                "digest": "00000000000000000000000000000000"},
 "tools": {"compiler": "gcc version 7.3.1", "linker": "GNU ld 2.27"},
 "flags": {"compile": ["-O2"], "link": []}, "inputs": {"op.cc": "0"}}"""


def checkout(base, name):
    project = Project(base, name)
    project.configure(OLD, TABLE)
    project.write("ops/scale.cc", ops.scale_op("Scale", "kFactor", PLACES))
    project.write("include/factor.h", "const float kFactor = 2; const char kHeader[] = __FILE__;\n")
    return project


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A project that is built and locked."""
    project = checkout(tmp_path_factory.mktemp("first"), "project")
    result = project.opbuild("all", "-v")
    project.opbuild("lock")
    with Checkpoint(project, result) as checkpoint:
        yield checkpoint


@pytest.fixture
def project(built):
    return built.restore()


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()[:32]


def outputs(project):
    paths = (project.root / "build").rglob("*")
    return {p.name: digest(p) for p in paths if p.is_file() and p.name != "compile_commands.json"}


def test_another_folder_gives_the_same_bytes_with_a_cold_cache_or_a_warm_one(project, tmp_path):
    cold, warm = checkout(tmp_path, "a longer náme"), checkout(tmp_path, "b")
    assert cold.opbuild("all", env={"TZ": "Asia/Tokyo"}).compiles == ["scale.cc"]
    assert warm.opbuild("all").compiles == []
    assert outputs(project) == outputs(cold) == outputs(warm)
    assert {"Scale.so", "Scale.so.opbuild.json", "scale.py"} <= outputs(project).keys()


def test_the_record_says_what_the_library_was_built_from(project):
    record = project.record(LIBRARY)
    assert (record["format"], record["digest"]) == (1, digest(project.root / LIBRARY))
    commit = project.evaluate("import tensorflow as tf; print(tf.__git_version__)").split("-g")[1]
    assert (record["tensorflow"]["version"], record["tensorflow"]["commit"]) == ("2.5.3", commit)
    assert toolbox.call("g++", "-dumpfullversion").strip() in record["tools"]["compiler"]
    assert (
        record["tools"]["linker"].startswith(("GNU", "mold")) or "LLD" in record["tools"]["linker"]
    )
    assert {"-std=c++14", "-Iinclude", "-g1"} <= set(record["flags"]["compile"])
    for name in ("ops/scale.cc", "include/factor.h"):
        assert record["inputs"][name] == digest(project.root / name)


def test_a_credential_in_a_flag_is_kept_nowhere_but_in_the_code(built, project):
    assert SECRET not in built.result.stderr + json.dumps(built.result.document)
    written = (path for path in project.root.parent.rglob("*") if path.is_file())
    holders = [path for path in written if SECRET.encode() in path.read_bytes()]
    assert {path.name for path in holders} <= {"opbuild.toml", "tool-calls"}


@pytest.mark.full
def test_doctor_uses_the_record(project, tmp_path):
    assert "built for the installed TensorFlow 2.5.3" in project.opbuild("doctor", LIBRARY).stderr
    elsewhere = project.opbuild("doctor", LIBRARY, "--python", NEW.python, status=3)
    assert "built for TensorFlow 2.5.3" in elsewhere.finding("tensorflow-mismatch")

    library = shutil.copy(project.root / LIBRARY, tmp_path)
    record = tmp_path / "Scale.so.opbuild.json"
    record.write_text(FORMAT_1_RECORD.replace("DIGEST", digest(project.root / LIBRARY)))
    assert project.opbuild("doctor", library).codes("warning") == ["tensorflow-mismatch"]
    for text, why in ((FORMAT_1_RECORD, "describes another build"), ("{", "is damaged")):
        record.write_text(text)
        result = project.opbuild("doctor", library)
        assert (why in result.stderr, result.document["findings"]) == (True, [])


@pytest.mark.full
def test_the_cache_key_follows_what_could_change_the_cache(tmp_path):
    project = checkout(tmp_path, "project")

    project.edit("opbuild.toml", "copts", 'libs = ["libz.a"]\ncopts')

    def key(*arguments):
        return project.opbuild("status", *arguments).document["cache_key"]

    keys = [key()]
    token = f'bazel.flags=["--remote_header=x-key={SECRET}"]'
    assert key("--set", token, "--set", "build.jobs=1") == keys[0]
    for name in ("include/factor.h", "ops/detail/deep.h", "libz.a", "opbuild.lock", project.cxx):
        (path := project.root / name).parent.mkdir(exist_ok=True)
        with path.open("a") as stream:
            stream.write("format=1\n")
        keys.append(key())
    assert len(set(keys)) == 6
