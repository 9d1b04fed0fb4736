"""Whose .tf_configure.bazelrc it is, and what follows from that."""

import sys
from unittest import mock

import pytest

from opbuild.config.load import Options
from opbuild.model.report import Report
from opbuild.workflows.request import Request
from opbuild.workflows.session import session
from support import standin, toolbox
from support.unbuilt import CUDA

USERS_RC = f'build --action_env PYTHON_BIN_PATH="{sys.executable}"\nbuild:opt --copt=-O3\n'


@pytest.fixture
def rc(project):
    standin.lay_out(project.root / "tree", "script")
    toolbox.script(
        project.bin / "not-named-bazel", "echo bazel 7.7.1"
    )  # Only its version is asked.
    project.write(
        "opbuild.toml",
        f'[tensorflow]\nsource = "tree"\npython = "{sys.executable}"\nvenv = false\n'
        f'[bazel]\npath = "{project.bin}/not-named-bazel"\n',
    )
    return project.root / "tree/.tf_configure.bazelrc"


def configure(project, *assignments):
    """The configure step alone. The tests' Python must be neither installed into nor locked."""
    report = Report()
    request = Request(Options(project.root, None, assignments), lambda _: None, report)
    with (
        mock.patch("opbuild.workflows.session.shared_folders", return_value=[]),
        session(request) as run,
    ):
        plan = run.only.plan
        plan.configure.needs = tuple(set(plan.configure.needs) - {plan.environment})
        run.reach(lambda _: [plan.configure])
    return report


def codes(report):
    return [(finding.code.value, finding.severity) for finding in report.findings]


def test_it_runs_once_without_a_prompt(project, rc):
    assert codes(configure(project)) == []
    assert sys.executable in rc.read_text()
    assert configure(project).steps[-1].state == "fresh"
    rc.unlink()
    assert configure(project).steps[-1].reason.endswith(".tf_configure.bazelrc is gone")


def test_its_own_rc_is_known_without_any_state(project, rc):
    configure(project)
    for record in project.root.glob(".opbuild/records/*"):
        record.unlink()
    assert codes(configure(project)) == []


def test_an_edited_rc_becomes_the_users(project, rc):
    configure(project)
    project.write(rc, edited := rc.read_text() + "build --copt=-g\n")
    assert codes(configure(project)) == [("configure-kept", "warning")]
    project.opbuild("clean")
    assert rc.read_text() == edited


@pytest.mark.parametrize(
    ("text", "difference"),
    [
        (USERS_RC + "build --config=cuda\n", "cuda.enabled = false"),
        (USERS_RC.replace(sys.executable, "/gone/python"), "/gone/python"),
    ],
    ids=["cuda", "python"],
)
def test_a_users_rc_that_contradicts_the_config_stops_the_run(project, rc, text, difference):
    rc.write_text(text)
    report = configure(project)
    assert (report.exit_code, rc.read_text()) == (2, text)
    assert difference in report.findings[0].detail


def test_true_never_overwrites_a_backup(project, rc):
    for text in ("# one\n", "# two\n"):
        rc.write_text(text)
        configure(project, "tensorflow.configure=true")
    assert sorted(p.read_text() for p in rc.parent.glob("*.backup*")) == ["# one\n", "# two\n"]


def test_an_rc_that_the_user_writes_after_a_killed_configure_is_backed_up(project, rc):
    project.write(".opbuild/step-notes/configuring", "")
    rc.write_text(USERS_RC)
    configure(project)
    assert [path.read_text() for path in rc.parent.glob("*.backup*")] == [USERS_RC]


def test_false_never_runs_it(project, rc):
    assert codes(configure(project, "tensorflow.configure=false")) == []
    assert not rc.exists()


def test_a_failed_configure_puts_the_old_rc_back(project, rc):
    rc.write_text(USERS_RC)
    project.edit(
        "tree/configure.py", '"TF_NEED_ROCM", "Build with ROCm', '"NEW", "Build with NEW_FEATURE'
    )
    report = configure(project, "tensorflow.configure=true")
    assert (report.exit_code, rc.read_text()) == (1, USERS_RC)
    assert "Build with NEW_FEATURE support?" in report.findings[0].detail


def test_a_failed_configure_keeps_a_link_to_an_rc_that_does_not_exist_yet(project, rc):
    rc.symlink_to("shared.rc")
    project.edit("tree/configure.py", "def main():", "def main():\n    raise SystemExit(1)")
    assert configure(project).exit_code == 1
    assert rc.is_symlink()


def test_a_part_of_cuda_that_the_script_cannot_find_is_named(project, rc):
    toolbox.script(project.root / "toolkit/bin/nvcc", "")
    (finding,) = configure(project, *CUDA).findings
    assert finding.code.value == "tool-missing"
    assert finding.message.endswith("could not find cublas_api.h.")
    assert f"of: '{project.root}/toolkit' '/usr'" in finding.detail

    project.write("toolkit/include/cublas_api.h", "")
    assert configure(project, *CUDA).findings == []
