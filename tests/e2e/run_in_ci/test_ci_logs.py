"""Logs for CI services: folds, annotations and a heartbeat."""

import queue
import re
from types import SimpleNamespace

import pytest

from opbuild.cli import heartbeat
from opbuild.cli.reporter import Reporter, StepFilter
from opbuild.model.report import Report, StepProgress, StepStarted
from support.toolbox import OLD


@pytest.fixture
def broken(project):
    """Its error quotes text that a service would take for a command."""
    project.write("ops/a,b.cc", "int f() {\n  return\n::undeclared;  // ##[error] 100%\n}\n")
    project.configure(OLD, '[ops.Lib]\nsources = ["ops/*.cc"]\n')
    return project


@pytest.mark.tensorflow
def test_github_gets_folds_and_an_annotation(broken):
    env = {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(broken.root.parent)}
    log = broken.opbuild("all", status=1, env=env).stderr
    commands = re.findall(r"^\s*::(\w+)", log, re.MULTILINE)
    step_lines = re.findall(r"^(?:::group::)?\S+ +(?:ran|failed)\b", log, re.MULTILINE)
    assert commands == ["group", "endgroup"] * len(step_lines) + ["error"]
    assert re.search(r"^::group::op:Lib +failed.*\n# op:Lib(?s:.*)-c ops/a,b.cc", log, re.M)
    (annotation,) = re.findall(r"^::error (.*?)::(.*)", log, re.MULTILINE)
    assert annotation[0] == "title=build-failed,file=project/ops/a%2Cb.cc,line=3"
    assert "undeclared" in annotation[1]
    assert "100%25%0A" in annotation[1]
    assert "##[" not in log


@pytest.mark.tensorflow
def test_gitlab_gets_collapsed_sections(broken):
    log = broken.opbuild("all", status=1, env={"GITLAB_CI": "true"}).stderr
    opened = re.findall(r"\x1b\[0Ksection_start:\d+:([\w.-]+)\[collapsed=true\]", log)
    assert opened == re.findall(r"\x1b\[0Ksection_end:\d+:([\w.-]+)", log)
    assert opened[-1] == "op_Lib"
    assert "\x1b[31;1merror [build-failed]" in log


def test_a_quiet_step_prints_a_heartbeat(monkeypatch):
    monkeypatch.setattr(heartbeat, "FIRST_SECONDS", 0.01)
    monkeypatch.setattr(heartbeat, "SECONDS", 0.01)
    lines = queue.Queue()
    log = SimpleNamespace(write=lines.put, flush=lambda: None)
    reporter = Reporter(log, StepFilter.WORK, as_json=False, verbose=False)
    reporter.handle(StepStarted("build_pip_package", "no earlier result"))
    reporter.handle(StepProgress("build_pip_package", "[9 / 20] Compiling"))
    beat = next(line for line in iter(lambda: lines.get(timeout=60), None) if "[9 / 20]" in line)
    reporter.finish(Report())
    assert re.fullmatch(r"build_pip_package +still running after .* s: .* Compiling\n", beat)
