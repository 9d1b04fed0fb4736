"""Running Bazel, the same way on every call so that it keeps its analysis between them."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from opbuild.config.memory import MIB
from opbuild.engine import files
from opbuild.engine.job import Job
from opbuild.engine.process import Command, Completed, Run
from opbuild.model.errors import Failure
from opbuild.model.findings import Code
from opbuild.tools import bazel_events
from opbuild.tools.machine import Budget
from opbuild.tools.programs import find_program

WORKSPACE_FILES = ("MODULE.bazel", "REPO.bazel", "WORKSPACE.bazel", "WORKSPACE")
_TAKE_BUILD_FLAGS = {"aquery", "build", "coverage", "cquery", "info", "print_action", "run", "test"}
_OTHER_COMMANDS = {"analyze-profile", "canonicalize-flags", "clean", "config", "dump", "fetch"}
_OTHER_COMMANDS |= {"help", "license", "mod", "query", "shutdown", "sync", "vendor", "version"}
_PROGRESS = re.compile(r"\[([\d,]+ / [\d,]+)\]\s*(.*)|(Loading|Analyzing|Computing)\b")
_INFLUENTIAL = re.compile(r"BAZEL_(COMPILER|CONLYOPTS|CXXOPTS|LINKLIBS|LINKOPTS|USE_\w+)")
_READ_NO_CACHE = ("--disk_cache=", "--noremote_accept_cached")


def find_bazel(configured: str | None, root: Path) -> Path:
    for name in [configured] if configured else ["bazel", "bazelisk"]:
        if found := find_program(name, root):
            return found
    raise Failure.of(
        Code.TOOL_MISSING,
        f"There is no Bazel at {configured}." if configured else "There is no Bazel on PATH.",
        "Install Bazelisk, which runs the version that a tree asks for, or set bazel.path.",
    )


def wanted_version(workspace: Path) -> str | None:
    return files.read_text(workspace / ".bazelversion").partition("\n")[0].strip() or None


def read_version(program: Path, workspace: Path, run: Run) -> str:
    # --version is refused after any other startup option.
    done = run(Command([program, "--version"], cwd=workspace, timeout=600))
    if match := re.search(r"^bazel (\d+\.\d+\.\d+(?:rc\d+)?|no_version)", done.output, re.M):
        return match[1]
    raise Failure.of(
        Code.TOOL_MISSING,
        f"{program} does not run as Bazel in {workspace}.",
        "Install the version that .bazelversion names, or set bazel.path.",
        done.output.strip()[-800:],
    )


def influential_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if _INFLUENTIAL.fullmatch(name)}


@dataclass(frozen=True)
class Built:
    completed: Completed
    outputs: list[Path]


@dataclass(frozen=True)
class Bazel:
    program: Path
    version: str
    workspace: Path
    budget: Budget
    startup_flags: Sequence[str]
    build_flags: Sequence[str]
    env: Mapping[str, str | None]

    def command(self, arguments: Sequence[str], cwd: Path | None = None) -> Command:
        """`bazel ARGUMENTS`, with the flags ahead of the caller's so that the caller's win."""
        words = list(arguments)
        if words[:1] != ["--version"]:
            known = _TAKE_BUILD_FLAGS | _OTHER_COMMANDS
            at = next((i for i, word in enumerate(words) if word in known), None)
            if at is not None and words[at] in _TAKE_BUILD_FLAGS:
                words[at + 1 : at + 1] = [*self._resource_flags(), *self.build_flags]
            words[:0] = ["--nohome_rc", "--nosystem_rc", *self.startup_flags]
        return Command([self.program, *words], cwd or self.workspace, self.env)

    def build(self, target: str, job: Job) -> Built:
        def show(line: str) -> None:
            if match := _PROGRESS.match(line):
                job.progress(match[3] or f"[{match[1]}] {match[2]}")

        with job.scratch() as scratch:
            events = scratch / "events.json"
            arguments = [
                "build",
                "--color=no",
                "--curses=no",
                f"--build_event_json_file={events}",
                "--nobuild_event_json_file_path_conversion",
                *(_READ_NO_CACHE if job.forced else ()),
                "--",
                target,
            ]
            completed = job.stream(self.command(arguments), show)
            return Built(completed, bazel_events.outputs(events) if completed.ok else [])

    def _resource_flags(self) -> list[str]:
        major = self.version.partition(".")[0]
        old = major.isdigit() and int(major) < 7
        name = "--local_ram_resources=" if old else "--local_resources=memory="
        return [f"--jobs={self.budget.jobs}", f"{name}{self.budget.ram // MIB}"]
