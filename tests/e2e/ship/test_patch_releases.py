"""A wheel of ops under another patch release of the TensorFlow that it was built against."""

import json
import os
import subprocess
import time
from dataclasses import replace

import pytest

from opbuild.steps.ops.pch.header import PchCache
from support import ops, prebuilt, toolbox
from support.bridge import bridged_project
from support.checkpoint import Checkpoint
from support.project import Project
from support.toolbox import NEW, NEW_PATCH, OLD, OLDEST_PYTHON, call
from support.two_tensorflows import install, members, wheel_of
from support.workspace import offline

pytestmark = pytest.mark.tensorflow

TF_2_19_0, TF_2_19_1, TF_2_21 = (replace(NEW, version=v) for v in ("2.19.0", "2.19.1", "2.21.0"))
VERSION_H = '#include "tensorflow/core/public/version.h"\n'
RELEASE_H = '"tensorflow/core/public/release_version.h"'
INCLUDES = f"{VERSION_H}#if __has_include({RELEASE_H})\n#include {RELEASE_H}\n#endif\n"
VAL = f"{INCLUDES}// This is not TF_PATCH_VERSION.\nint val() {{ return TF_MAJOR_VERSION; }}\n"
TESTS_THE_PATCH = f"{INCLUDES}int val() {{ return TF_PATCH_VERSION > 5 ? 3 : 2; }}\n"
CALL = "import scale; print(float(scale.scale(1.0)))"
# No other patch release of 2.5 or of conda's TensorFlow has the same headers, so one is renamed.
RENAMED = f"import tensorflow; tensorflow.__version__ += '9'; {CALL}"


def declare(project, release, keys=""):
    table = '[ops.Scale]\nsources = ["*.cc", "val.c"]\ncopts = ["-O0"]\n'
    project.configure(release, table + keys)
    project.write("op.cc", ops.scale_op("Scale", "val()", 'extern "C" int val();\n'))
    project.write("val.c", VAL)


def outcome(python, *folders, code=CALL):
    """Return what the op gives for 1, or else the last line of the error."""
    env = os.environ | {"PYTHONPATH": ":".join(map(str, folders))}
    done = subprocess.run([python, "-c", code], env=env, cwd="/", capture_output=True, text=True)
    return (done.stderr if done.returncode else done.stdout).splitlines()[-1]


def file_in(wheel, ending):
    (content,) = [data for name, data in members(wheel).items() if name.endswith(ending)]
    return content.decode()


def requirements(wheel):
    lines = file_in(wheel, "/METADATA").splitlines()
    return [line.partition(": ")[2] for line in lines if line.startswith("Requires-Dist")]


def view_of(release, folder):
    """Return a folder that has links to a release's files, and no RECORD."""
    folder.mkdir()
    call("cp", "--recursive", "--symbolic-link", release.folder, folder)
    return folder


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("patches"))
    declare(project, OLD)
    with Checkpoint(project, project.opbuild("dist")) as checkpoint:
        yield checkpoint


@pytest.mark.xdist_group("patches")
def test_the_wheel_lists_its_headers_and_its_extras_allow_patch_releases(old):
    old.restore()
    wheel = wheel_of(old.result)
    headers = json.loads(file_in(wheel, "/Scale.headers.json"))["headers"]
    assert headers["include/tensorflow/core/framework/op_kernel.h"]
    assert headers["include/tensorflow/core/public/release_version.h"] is None
    assert "include/tensorflow/core/public/session.h" not in headers
    assert requirements(wheel) == [
        'tensorflow-cpu==2.5.*; extra == "tensorflow-cpu"',
        'tensorflow==2.5.*; extra == "tensorflow"',
    ]


@pytest.mark.full
@pytest.mark.xdist_group("patches")
def test_2_5_2_really_has_other_headers_and_an_exact_match_reads_no_evidence(old, tmp_path):
    old.restore()
    site = install(wheel_of(old.result), OLD, tmp_path / "site")
    assert "tensorflow/core/framework/tensor_shape.h" in outcome(OLDEST_PYTHON.python, site)
    assert outcome(OLD.python, site, code=RENAMED) == "2.0"
    next(site.rglob("*.headers.json")).unlink()
    assert outcome(OLD.python, site) == "2.0"
    assert "its list of TensorFlow's headers cannot be read" in outcome(OLDEST_PYTHON.python, site)


@pytest.mark.full
@pytest.mark.parametrize(
    ("built_for", "patch"), [(NEW, NEW_PATCH), (TF_2_19_0, TF_2_19_1)], ids=str
)
def test_a_patch_release_is_accepted_only_on_evidence(project, tmp_path, built_for, patch):
    declare(project, built_for, "xla = false")
    wheel = wheel_of(project.opbuild("dist"))
    site = install(wheel, built_for, tmp_path / "site")
    assert outcome(patch.python, site) == "2.0"
    assert project.opbuild("doctor", wheel, "--python", patch.python).codes() == []

    start = f"ImportError: scale has builds for TensorFlow {built_for} (C++ ABI 1), but this is "
    assert outcome(TF_2_21.python, site).startswith(
        f"{start}TensorFlow 2.21.0 (C++ ABI 1). Install"
    )

    view = view_of(patch, tmp_path / "view")
    for name, is_used in [("public/session.h", False), ("framework/op_kernel.h", True)]:
        header = view / "tensorflow/include/tensorflow/core" / name
        text = header.read_text()
        header.unlink()
        header.write_text(f"{text}struct Added;\n")
        found = outcome(patch.python, site, view)
        assert (found != "2.0") == is_used, found
    assert f"{start}TensorFlow {patch} (C++ ABI 1). The build for {built_for} does not" in found
    assert "differ in this TensorFlow: tensorflow/core/framework/op_kernel.h. Install" in found

    project.write("val.c", TESTS_THE_PATCH)
    wheel = wheel_of(project.opbuild("dist"))
    assert f'tensorflow=={built_for}; extra == "tensorflow"' in requirements(wheel)
    site = install(wheel, built_for, tmp_path / "exact")
    assert "this patch release, because val.c uses TF_PATCH_VERSION." in outcome(patch.python, site)


GENERATOR = '[generate.v]\ncommand = ["python", "gen.py", "{generated}/v.h"%s]\n'
GENERATOR += 'outputs = ["{generated}/v.h"]'
USES_GENERATED = {"val.c": '#include "v.h"\nint val() { return 2; }'}
WRITES = "import sys\n%s\nopen(sys.argv[1], 'w').write('')"
OBSTACLES = {
    "version.inc uses TF_VERSION_STRING": (
        "",
        {
            "val.c": f'{VAL}#include "version.inc"',
            "version.inc": "const char* version = TF_VERSION_STRING;",
        },
    ),
    "shared.c uses TF_PATCH_VERSION": (
        'uses = ["core"]\n[helpers.core]\nsources = ["shared.c"]',
        {"shared.c": f"{VERSION_H}int patch = TF_PATCH_VERSION;"},
    ),
    "the flags of Scale use {tf_patch}": ('defines = ["PATCH={tf_patch}"]', {}),
    "the generator v uses {tf_patch}": (
        GENERATOR % ', "{tf_patch}"',
        {**USES_GENERATED, "gen.py": WRITES % ""},
    ),
    "the flags of Scale use TF_PATCH_VERSION": (
        'uses = ["core"]\n[helpers.core]\nsources = ["shared.c"]\ncopts = ["@flags.rsp"]',
        {"shared.c": "int shared;", "flags.rsp": "-DPATCH=TF_PATCH_VERSION"},
    ),
    "the generator v may read TensorFlow's files": (
        GENERATOR % "",
        {
            **USES_GENERATED,
            "gen.py": WRITES % "import helper",
            "helper.py": "from importlib import metadata\nmetadata.version('tensor' 'flow-cpu')",
        },
    ),
    "the generator sh may read TensorFlow's files": (
        '[generate.sh]\ncommand = ["sh", "gen.sh", "{generated}/v.h"]\n'
        'outputs = ["{generated}/v.h"]',
        {**USES_GENERATED, "gen.sh": 'touch "$1" || pip show tensorflow'},
    ),
}


@pytest.mark.full
@pytest.mark.xdist_group("patches")
@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_every_way_to_learn_the_patch_number_leaves_only_an_exact_match(old, obstacle):
    project, (keys, files) = old.restore(), OBSTACLES[obstacle]
    declare(project, OLD, keys)
    project.write_all(files)
    result = project.opbuild("dist")
    assert f"Scale will run on 2.5.3 and no other patch release: {obstacle}." in result.stderr
    (library,) = json.loads(file_in(wheel_of(result), "/opbuild.json"))["libraries"]
    assert (library["headers"], library["exact_because"]) == (None, obstacle)


@pytest.mark.full
def test_prebuilt_code_counts_only_if_it_uses_tensorflow(project, tmp_path):
    project.write("plain.c", "int plain() { return 2; }")
    call("gcc", "-c", "-fPIC", "plain.c", cwd=project.root)
    call("ar", "rc", "libplain.a", "plain.o", cwd=project.root)
    call("ar", "rc", "libops.a", prebuilt.scale_object(OLD), cwd=project.root)
    project.write("val.c", "int plain(); int val() { return plain(); }")
    project.configure(OLD, '[ops.Scale]\nsources = ["val.c"]\nlibs = ["libops.a", "libplain.a"]')
    site = install(wheel_of(project.opbuild("dist")), OLD, tmp_path / "prebuilt")
    reason = "because the prebuilt libops.a uses TensorFlow, and its headers are not known."
    assert reason in outcome(OLDEST_PYTHON.python, site)

    declare(project, OLD, 'libs = ["libplain.a"]')
    project.write("val.c", "int plain(); int val() { return plain(); }")
    site = install(wheel_of(project.opbuild("dist")), OLD, tmp_path / "compiled")
    assert outcome(OLD.python, site, code=RENAMED) == "2.0"


@pytest.mark.full
@pytest.mark.bazel
def test_a_bazel_target_needs_an_exact_match(project, tmp_path, request):
    bazel = toolbox.bazel(toolbox.BAZEL, project.bin / "bazel", tmp_path / "bazel-root")
    rules = 'load(":rules.bzl", "op")\nload("@tf//:flags.bzl", "FLAGS")\n'
    files = {
        "WORKSPACE": 'load("//:rules.bzl", "tensorflow_flags")\ntensorflow_flags(name = "tf")',
        "BUILD": rules + 'op(name = "scale", srcs = ["op.cc"], flags = FLAGS)',
        "op.cc": ops.scale_op("Scale"),
    }
    project.write_all(files | offline(toolbox.BAZEL))
    project.configure(OLD, '[ops.Scale]\ntarget = "//:scale"\nworkspace = "."')
    request.addfinalizer(lambda: call(bazel, "shutdown", cwd=project.root))
    site = install(wheel_of(project.opbuild("dist")), OLD, tmp_path / "site")
    reason = "because Bazel built Scale, so its headers are not known."
    assert reason in outcome(OLDEST_PYTHON.python, site)


@pytest.mark.full
@pytest.mark.xdist_group("patches")
def test_a_missing_symbol_is_named_with_the_package_that_has_it(old, tmp_path):
    """No patch release is known to drop a symbol, so the test renames one in the library."""
    old.restore()
    site = install(wheel_of(old.result), OLD, tmp_path / "site")
    library = next(site.rglob("Scale.so"))
    library.write_bytes(library.read_bytes().replace(b"15allocate_output", b"15allocate_OUTPUT"))
    error = outcome(OLD.python, site, code=RENAMED)
    assert "undefined symbol: _ZN10tensorflow15OpKernelContext15allocate_OUTPUT" in error
    assert "It was built against tensorflow-cpu==2.5.3." in error


@pytest.mark.full
@pytest.mark.xdist_group("patches")
def test_a_precompiled_header_does_not_hide_the_headers_in_it(old):
    project = old.restore()
    expected = file_in(wheel_of(old.result), ".headers.json")
    del project.env["CI"]
    for factor in ("2 * val()", "3 * val()"):
        project.write("op.cc", ops.scale_op("Scale", factor, 'extern "C" int val();\n'))
        result = project.opbuild("all")
        while PchCache(project.root / ".opbuild/pch").is_running():
            time.sleep(0.2)
    assert any("-Winvalid-pch" in each for each in result.calls)
    result = project.opbuild("dist")
    assert result.compiles == []
    assert file_in(wheel_of(result), ".headers.json") == expected


@pytest.mark.full
def test_the_xla_bridge_runs_on_a_patch_release_and_its_headers_count(tmp_path):
    project = bridged_project(tmp_path)
    declare(project, NEW, "xla = true")
    wheel = wheel_of(project.opbuild("dist"))
    assert "include/xla/ffi/api/c_api.h" in json.loads(file_in(wheel, ".headers.json"))["headers"]
    code = "import scale, tensorflow as tf\n"
    code += "print(float(tf.function(lambda x: scale.scale(x), jit_compile=True)(tf.ones([]))))"
    assert outcome(NEW_PATCH.python, install(wheel, NEW, tmp_path / "site"), code=code) == "2.0"


@pytest.mark.full
@pytest.mark.download
def test_a_build_for_conda_counts_condas_abseil_and_protobuf(project, tmp_path):
    prefix = toolbox.conda("conda-tensorflow", "tensorflow 2.19.* cpu*", "python=3.11")
    declare(project, NEW, "xla = false")
    project.edit("opbuild.toml", str(NEW.python), str(prefix / "bin/python"))
    wheel = wheel_of(project.opbuild("dist"))
    headers = json.loads(file_in(wheel, ".headers.json"))["headers"]
    assert "../../../../include/absl/status/status.h" in headers
    site = install(wheel, NEW, tmp_path / "site")
    assert outcome(prefix / "bin/python", site, code=RENAMED) == "2.0"
    assert "does not run on this patch release" in outcome(TF_2_19_0.python, site)
