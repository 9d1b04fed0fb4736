"""Running Bazel, the same way on every call so that it keeps its analysis between them."""

import os
import re
import signal
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.config.memory import MIB
from opbuild.engine import files
from opbuild.engine.job import Job
from opbuild.engine.process import Command, Completed
from opbuild.engine.reaper import is_running
from opbuild.tools.bazel import events as bazel_events
from opbuild.tools.bazel.launcher import major
from opbuild.tools.machine import Budget

WORKSPACE_FILES = ("MODULE.bazel", "REPO.bazel", "WORKSPACE.bazel", "WORKSPACE")
_TAKE_BUILD_FLAGS = {"aquery", "build", "coverage", "cquery", "info", "print_action", "run", "test"}
_OTHER_COMMANDS = {"analyze-profile", "canonicalize-flags", "clean", "config", "dump", "fetch"}
_OTHER_COMMANDS |= {"help", "license", "mod", "query", "shutdown", "sync", "vendor", "version"}
_PROGRESS = re.compile(r"\[([\d,]+ / [\d,]+)\]\s*(.*)|(Loading|Analyzing|Computing)\b")
_WAITING = re.compile(r"Another command \(pid=(\d+)\) is running.*server_pid=(\d+)")
_INFLUENTIAL = re.compile(r"BAZEL_(COMPILER|CONLYOPTS|CXXOPTS|LINKLIBS|LINKOPTS|USE_\w+)")
_NO_BEARING = re.compile(
    r"--(\w+_header|disk_cache|remote_cache|remote_executor|bes_backend)(=.*)?"
)
_REMOTE_ERROR = 34
_CACHE_TROUBLE = re.compile(
    r"^WARNING: (?:Remote Cache|Reading from Remote Cache|Writing to Remote Cache):\s*(.*)", re.M
)
_READ_NO_CACHE = ("--disk_cache=", "--noremote_accept_cached")


def local_repositories(workspace: Path) -> list[Path]:
    """The folders that a workspace takes in by a literal path."""
    text = "".join(files.read_text(workspace / name) for name in WORKSPACE_FILES)
    calls = re.findall(r"^[^#\n]*\b(?:local_repository|local_path_override)\(([^)]*)", text, re.M)
    paths = (re.search(r"""\bpath\s*=\s*["']([^"']+)""", call) for call in calls)
    return [(workspace / match[1]).resolve() for match in paths if match]


def influential_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if _INFLUENTIAL.fullmatch(name)}


def influential_flags(flags: Sequence[str]) -> list[str]:
    """Those that can change a result: not where it is cached, nor the token for that."""
    kept, words = [], iter(flags)
    for word in words:
        if not (match := _NO_BEARING.fullmatch(word)):
            kept.append(word)
        elif not match[2]:
            next(words, None)
    return kept


@dataclass(frozen=True)
class Built:
    completed: Completed
    outputs: list[Path]

    @property
    def remote_failed(self) -> bool:
        return self.completed.returncode == _REMOTE_ERROR

    @property
    def cache_trouble(self) -> str | None:
        """Bazel goes on without an HTTP cache that it cannot reach, but stops at a gRPC one."""
        if self.remote_failed:
            return "".join(re.findall(r"^ERROR: (.*)", self.completed.output, re.M)[:1])
        match = _CACHE_TROUBLE.search(self.completed.output)
        return match[1] if match else None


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
                words[at + 1 : at + 1] = [*self._version_flags(), *self.build_flags]
            words[:0] = ["--nohome_rc", "--nosystem_rc", *self.startup_flags]
        return Command([self.program, *words], cwd or self.workspace, self.env)

    def build(self, target: str, job: Job, flags: Sequence[str] = ()) -> Built:
        with job.scratch() as scratch:
            events = scratch / "events.json"
            arguments = [
                "build",
                "--color=no",
                "--curses=no",
                f"--build_event_json_file={events}",
                "--nobuild_event_json_file_path_conversion",
                *([f"--jobs={job.jobs}"] if job.jobs < self.budget.jobs else ()),
                *(_READ_NO_CACHE if job.is_forced else ()),
                *flags,
                "--",
                target,
            ]
            completed = self.run(arguments, job, events)
            job.actions.update(self._actions(events))
            return Built(completed, bazel_events.outputs(events) if completed.ok else [])

    def run(self, arguments: Sequence[str], job: Job, events: Path | None = None) -> Completed:
        server, cancelled = None, False

        def follow(line: str) -> None:
            nonlocal server, cancelled
            if match := _PROGRESS.match(line):
                job.progress(match[3] or f"[{match[1]}] {match[2]}")
            elif not cancelled and (match := _WAITING.search(line)):
                cancelled = _make_way(int(match[1]), int(match[2]), job)
            # The compilers descend from the server, not from the client that was started here.
            if events and not server and (server := bazel_events.server_pid(events)):
                job.memory.add(server)

        command = replace(self.command(arguments), jobs="all")
        done = job.stream(command, follow)
        # Cancelling the other build also cancels the command that was waiting for it.
        return job.stream(command, follow) if cancelled and not done.ok else done

    def _actions(self, events: Path) -> Counter[str]:
        counts = bazel_events.actions(events)
        named = {flag.partition("=")[0] for flag in self.build_flags}
        only_disk = "--disk_cache" in named and not named & {"--remote_cache", "--remote_executor"}
        if only_disk and major(self.version) < 5:  # It calls both caches remote.
            counts["disk_cache"] += counts.pop("remote_cache", 0)
        return +counts

    def _version_flags(self) -> list[str]:
        """The flags whose names, or whose need, depend on the version."""
        release = major(self.version)
        ram = "--local_ram_resources=" if release < 7 else "--local_resources=memory="
        flags = [f"--jobs={self.budget.jobs}", f"{ram}{self.budget.ram // MIB}"]
        if release < 6:  # Else a warm server misses an edit that keeps the size and the mtime.
            flags.append("--cache_computed_file_digests=0")
        if release < 8:  # Else an edit during a compile can put a wrong object in a shared cache.
            flags.append("--experimental_guard_against_concurrent_changes")
        return flags


def _make_way(client: int, server: int, job: Job) -> bool:
    """Cancel a build whose client was killed: it goes on, and holds the server for nobody."""
    if is_running(client):
        job.announce(f"Waiting for another Bazel command (pid {client}) to finish")
    elif "bazel" in files.read_text(Path(f"/proc/{server}/cmdline")):
        job.announce(
            f"Cancelling the build that a killed Bazel command (pid {client}) left running"
        )
        with suppress(OSError):
            os.kill(server, signal.SIGINT)
            return True
    return False
