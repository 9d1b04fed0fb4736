"""Logs for CI services: folds, annotations, a heartbeat, and no credentials."""

import json
import queue
import re
from types import SimpleNamespace

import pytest

from opbuild.cli import heartbeat
from opbuild.cli.reporter import Reporter
from opbuild.engine.process import Command
from opbuild.model.credentials import redact
from opbuild.model.events import StepProgress, StepStarted
from opbuild.model.report import Report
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
    assert commands == ["group", "endgroup"] * 5 + ["error"]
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
    monkeypatch.setattr(heartbeat, "SECONDS", 0.01)
    lines = queue.Queue()
    log = SimpleNamespace(write=lines.put, flush=lambda: None)
    reporter = Reporter(log, as_json=False, verbose=False, shows_steps=True)
    reporter.handle(StepStarted("build_pip_package", "no earlier result"))
    reporter.handle(StepProgress("build_pip_package", "[9 / 20] Compiling"))
    beat = next(line for line in iter(lambda: lines.get(timeout=60), None) if "[9 / 20]" in line)
    reporter.finish(Report())
    assert re.fullmatch(r"build_pip_package +still running after .* s: .* Compiling\n", beat)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("grpcs://me:hunter2@cache:1/a@b", "grpcs://***@cache:1/a@b"),
        ("https://me:hun@ter2@cache", "https://***@cache"),
        ("x @ git+https://hunter2@host/x.git@v1", "x @ git+https://***@host/x.git@v1"),
        ("https://host/x.whl?a=1&access_token=hunter2", "https://host/x.whl?a=1&access_token=***"),
        ("--remote_header=x-key=hunter2 --jobs=2", "--remote_header=x-key=*** --jobs=2"),
        ("'--bes_header=Authorization=Bearer hunter2'", "'--bes_header=Authorization=***'"),
        ("--remote_cache_header a=hunter2 -- //x", "--remote_cache_header a=*** -- //x"),
        ('["--remote_header", "a=hunter2", "--x"]', '["--remote_header", "a=***", "--x"]'),
        ("https://me:hun/ter2@cache/x", "https://***@cache/x"),
        ("--remote_cache=me:hunter2@cache:9092", "--remote_cache=***@cache:9092"),
        ("curl -H 'Authorization: Bearer hunter2' x", "curl -H 'Authorization: ***' x"),
        ("--remote_header=a=Bearer hunter2 //x:y", "--remote_header=a=*** //x:y"),
        ('be "--remote_header=a=hun ter2": write', 'be "--remote_header=a=***": write'),
        ('{"a":"http://a","b":"x@y"}', '{"a":"http://a","b":"x@y"}'),
        ("@org_tensorflow//a:b https://host/a@b", "@org_tensorflow//a:b https://host/a@b"),
    ],
)
def test_credentials_are_masked(text, shown):
    assert redact(text) == redact(shown) == shown


def test_a_commands_header_is_masked_whatever_it_holds():
    words = ["bazel", "--remote_header=a=it's \"hunter2", "--bes_header", "b=hun ter2", "//x"]
    assert str(Command(words)) == "bazel '--remote_header=a=***' --bes_header 'b=***' //x"


@pytest.mark.parametrize(
    "line",
    [
        'remote_cache = "https://me:hunter2@cache',
        'remote_cache = ["https://me:hunter2@cache"]',
        'flags = "--remote_header=a=hunter2"',
    ],
)
def test_a_config_error_does_not_quote_a_credential(project, line):
    project.write("opbuild.toml", f"[bazel]\n{line}\n")
    result = project.opbuild("all", status=2)
    assert "line 2" in result.finding("config-invalid")
    assert "hunter2" not in result.stderr + json.dumps(result.document)
