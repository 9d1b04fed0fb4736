"""Names, paths and permissions that are rare, and still get a plain answer."""

import os
import sys
from unittest import mock

import pytest

from support import prebuilt
from support.project import OPBUILD
from support.tiny_project import TinyProject, marked
from support.toolbox import script

CONFIG = '[tensorflow]\npackage = "tensorflow-cpu"\n[ops.Lib]\nsources = ["a.c"]\n'
TOO_LONG = "x" * 300


@pytest.fixture
def project(tmp_path):
    project = TinyProject(tmp_path)
    project.write("opbuild.toml", CONFIG)
    project.write("a.c", marked(1))
    return project


@pytest.mark.parametrize(
    ("output", "code"),
    [("/", "config-invalid"), (".", "file-in-the-way"), ("build/..", "file-in-the-way")],
)
def test_an_output_that_is_a_folder_is_refused(project, output, code):
    result = project.opbuild("status", "--set", f"ops.Lib.output={output}", status=2)
    assert result.codes() == [code]


def test_a_workspace_named_cc_does_not_share_a_record_with_bazels_compiler(project):
    script(project.bin / "bazel", 'echo "bazel $*" >> "$TOOL_CALLS"; echo bazel 7.7.1')
    project.write("cc/WORKSPACE", "")
    project.edit("opbuild.toml", 'sources = ["a.c"]', 'target = "//:lib"\nworkspace = "cc"')
    assert project.opbuild("doctor").calls == ["bazel --version"]

    states = project.opbuild("status").states

    assert (states["bazel:cc"], states["bazel-cc"]) == ("fresh", "fresh")
    assert project.opbuild("doctor").calls == []


@pytest.mark.parametrize(
    "keys",
    [
        f'libs = ["{TOO_LONG}.a"]',
        f'libs = ["dep"]\nlib_dirs = ["{TOO_LONG}"]',
        f'linkopts = ["{TOO_LONG}.o"]',
        f'copts = ["@{TOO_LONG}"]',
        f'copts = ["-include", "{TOO_LONG}"]',
    ],
    ids=lambda keys: keys.replace(TOO_LONG, "long").replace("\n", " "),
)
def test_a_path_that_the_system_refuses_fails_only_its_own_op(project, keys):
    broken = f'[ops.Broken]\nsources = ["a.c"]\n{keys}\n'
    project.write("opbuild.toml", f'{broken}[ops.Lib]\nsources = ["a.c"]\n')

    build = project.attempt()

    assert (build.states["op:Broken"], build.states["op:Lib"]) == ("failed", "ran")
    assert [error.library for error in build.errors] == ["Broken"]


def without_privileges():
    """Return a context in which opbuild is held to a file's mode, as root is not."""
    command = OPBUILD
    if os.getuid() == 0:
        command = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all", *OPBUILD]
    return mock.patch("support.project.OPBUILD", command)


@pytest.fixture
def make_read_only(project):
    yield lambda: project.shell("chmod -R a-w .")
    project.shell("chmod -R u+w .")


@pytest.mark.parametrize("command", ["doctor", "status"])
def test_a_read_only_project_can_be_examined(project, make_read_only, command):
    make_read_only()
    with without_privileges():
        assert project.opbuild(command).codes() == []


@pytest.mark.full
@pytest.mark.tensorflow
def test_a_read_only_project_that_was_built_can_be_examined(project, make_read_only):
    prebuilt.declare(project)
    project.opbuild("all")
    make_read_only()
    with without_privileges():
        project.opbuild("status", "--check")
        assert project.opbuild("doctor").codes() == []
        assert project.opbuild("doctor", "build/Scale.so").codes() == []


def test_run_needs_no_workspace(project):
    project.write("opbuild.toml", '[ops.Lib]\ntarget = "//:lib"\nworkspace = "gone"\n')
    assert project.evaluate("print(1)") == "1"


def test_text_that_the_locale_cannot_spell_is_explained(project):
    config = f'[tensorflow]\npython = "{sys.executable}"\n[build]\noutput_dir = "café"\n'
    project.write("opbuild.toml", config)
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    refused = project.plain("run", "true", env=ascii_locale)
    assert refused.returncode == 2
    assert "the locale's encoding, ascii" in refused.stderr
    assert "PYTHONUTF8=1" in refused.stderr
    assert project.plain("run", "true", env=ascii_locale | {"PYTHONUTF8": "1"}).returncode == 0
