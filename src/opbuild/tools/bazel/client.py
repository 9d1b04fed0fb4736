"""Running Bazel. Every call gets the same options, so that Bazel keeps its analysis cache."""

import os
import re
import signal
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from opbuild.config.memory import MIB
from opbuild.engine import files
from opbuild.engine.api import Command, Completed, Job
from opbuild.engine.reaper import is_running
from opbuild.model import excerpt
from opbuild.model.errors import Interrupted
from opbuild.tools.bazel import events, flags
from opbuild.tools.bazel.launcher import major
from opbuild.tools.bazel.progress import Progress
from opbuild.tools.machine import Budget

WORKSPACE_FILES = ("MODULE.bazel", "REPO.bazel", "WORKSPACE.bazel", "WORKSPACE")
NO_REMOTE_CACHE = ("--remote_cache=", "--experimental_remote_downloader=")
"""Bazel refuses a remote downloader without a remote cache."""

_BUILD_COMMANDS = {"aquery", "build", "coverage", "cquery", "info", "print_action", "run", "test"}
_LOADING_COMMANDS = {"fetch", "mod", "query", "sync", "vendor"}
_COMMANDS = {"analyze-profile", "canonicalize-flags", "clean", "config", "dump", "help", "license"}
_COMMANDS |= {"shutdown", "version", *_BUILD_COMMANDS, *_LOADING_COMMANDS}
_READ_NO_CACHE = ("--disk_cache=", "--noremote_accept_cached")
_REMOTE_ERROR = 34
_WAITING = re.compile(r"Another command \(pid=(\d+)\) is running.*server_pid=(\d+)")
_CACHE_TROUBLE = re.compile(
    r"^WARNING: (?:Remote Cache|Reading from Remote Cache|Writing to Remote Cache):\s*(.*)", re.M
)
# Without --curses=yes, progress reports slow down, to one every nine minutes after an hour. With
# it, Bazel prints its progress below its messages, and later erases it line by line.
_PROGRESS_FLAGS = (
    "--curses=yes",
    "--show_progress_rate_limit=2",
    "--ui_actions_shown=1",
    "--terminal_columns=1000",  # Otherwise Bazel cuts or wraps progress lines at 80 columns.
)

_ERASE_LINE_ABOVE = "\x1b[1A\x1b[K"


@dataclass(frozen=True)
class Built:
    """The result of a `bazel build`."""

    completed: Completed
    outputs: list[Path]
    options: events.BazelOptions
    failed_action: events.FailedAction | None = None

    @property
    def remote_failed(self) -> bool:
        return self.completed.returncode == _REMOTE_ERROR

    @property
    def cache_trouble(self) -> str | None:
        """Bazel's message about an unreachable cache: a warning for HTTP, an error for gRPC."""
        if self.remote_failed:
            return "".join(re.findall(r"^ERROR: (.*)", self.completed.output, re.M)[:1])
        if match := _CACHE_TROUBLE.search(self.completed.output):
            return match[1]
        return None


@dataclass(frozen=True)
class Bazel:
    """A Bazel executable, with the flags and environment that it gets in one workspace."""

    program: Path
    version: str
    workspace: Path
    budget: Budget
    startup_flags: Sequence[str]
    build_flags: Sequence[str]
    env: Mapping[str, str | None]
    is_offline: bool = False

    def command(self, arguments: Sequence[str], cwd: Path | None = None) -> Command:
        """Return `bazel ARGUMENTS`. The stored flags come first, so `arguments` override them."""
        words = list(arguments)
        for position, word in enumerate(arguments):
            if word in _COMMANDS:
                words[position + 1 : position + 1] = self._flags_of(word)
                break
        if words[:1] != ["--version"]:  # Bazel rejects --version after other startup options.
            words = ["--nohome_rc", "--nosystem_rc", *self.startup_flags, *words]
        # Bazel has no flag that stops a repository rule from using the network through git.
        env = {**self.env, "GIT_ALLOW_PROTOCOL": "file"} if self.is_offline else self.env
        return Command([self.program, *words], cwd or self.workspace, env)

    def build(self, targets: Sequence[str], job: Job, more_flags: Sequence[str] = ()) -> Built:
        with job.scratch() as scratch:
            event_file = scratch / "events.json"
            arguments = [
                "build",
                "--color=no",
                *_PROGRESS_FLAGS,
                f"--build_event_json_file={event_file}",
                "--nobuild_event_json_file_path_conversion",
            ]
            if job.jobs < self.budget.jobs:
                arguments.append(f"--jobs={job.jobs}")
            if job.is_forced:
                arguments += _READ_NO_CACHE
            completed = self.run([*arguments, *more_flags, "--", *targets], job)
            job.actions.update(self._actions(event_file))
            options = events.options(event_file)
            if not completed.ok:
                return Built(completed, [], options, events.failed_action(event_file))
            return Built(completed, events.outputs(event_file), options)

    def run(self, arguments: Sequence[str], job: Job) -> Completed:
        command = replace(self.command(arguments), jobs="all")
        monitor = _OutputMonitor(job, self.workspace)
        try:
            done = job.stream(command, monitor.read, printable)
            if monitor.has_cancelled and not done.ok:  # The cancellation also hit our own command.
                done = job.stream(command, monitor.read, printable)
        except Interrupted:
            if failures := monitor.progress.failures:
                first = excerpt(monitor.progress.first_failure)
                job.announce(
                    f"Before Bazel was stopped, {failures} of its actions had failed. "
                    f"The first was:\n{first}\nThe errors are in {job.log.path}"
                )
            raise
        return replace(done, output=_left_on_screen(done.output))

    def _flags_of(self, command: str) -> list[str]:
        if command in _BUILD_COMMANDS:
            return [*self._version_flags(), *self.build_flags, *self._offline_flags()]
        if command not in _LOADING_COMMANDS:
            return []
        words = flags.for_repositories([*self.build_flags, *self._offline_flags()])
        if major(self.version) < 5:  # Only `build` accepts --repo_env. `env` has the same values.
            return [word for word in words if not word.startswith("--repo_env=")]
        return words

    def _offline_flags(self) -> list[str]:
        """Return the flags that keep Bazel offline. They override other flags and rc files."""
        if not self.is_offline:
            return []
        words = [*NO_REMOTE_CACHE, "--remote_executor=", "--bes_backend="]
        if major(self.version) >= 7:
            return [*words, "--repository_disable_download"]
        if major(self.version) >= 5 or self.version.startswith("4.2."):
            return [*words, "--experimental_repository_disable_download"]
        return [*words, "--nofetch"]

    def _actions(self, event_file: Path) -> Counter[str]:
        counts = events.actions(event_file)
        has_disk = any(flags.values(self.build_flags, "disk_cache"))
        has_remote = any(flags.values(self.build_flags, "remote_cache", "remote_executor"))
        counts_disk_as_remote = major(self.version) < 5
        if has_disk and not has_remote and counts_disk_as_remote and "remote_cache" in counts:
            counts["disk_cache"] += counts.pop("remote_cache")
        return counts

    def _version_flags(self) -> list[str]:
        """Return the flags that are spelled differently, or not needed, in some Bazel versions."""
        release = major(self.version)
        words = [f"--jobs={self.budget.jobs}"]
        if release < 7 or self.version.startswith("7.0."):
            words.append(f"--local_ram_resources={self.budget.ram // MIB}")
        else:
            words.append(f"--local_resources=memory={self.budget.ram // MIB}")
        if release < 6:  # Otherwise a running server misses an edit with the same size and mtime.
            words.append("--cache_computed_file_digests=0")
        if release < 8:  # Otherwise an edit during a compile can cache the wrong object file.
            words.append("--experimental_guard_against_concurrent_changes")
        return words


@dataclass
class _OutputMonitor:
    """Reads a running Bazel command's output, to report progress and to handle a busy server."""

    job: Job
    workspace: Path
    progress: Progress = field(default_factory=Progress)
    has_looked_for_server: bool = False
    has_cancelled: bool = False

    def read(self, line: str) -> None:
        if self.progress.read(line):
            self.job.progress(str(self.progress), self.progress.count)
            self._watch_server()
        elif not self.has_cancelled and (match := _WAITING.search(line)):
            self._handle_busy_server(client=int(match[1]), server=int(match[2]))

    def _watch_server(self) -> None:
        """Track the Bazel server's memory, since the compilers are children of the server."""
        import psutil  # Imported late, to keep a no-op run fast.

        if self.has_looked_for_server:
            return
        self.has_looked_for_server = True
        for process in psutil.process_iter(["cmdline"]):
            if f"--workspace_directory={self.workspace}" in (process.info["cmdline"] or ()):
                self.job.memory.add(process.pid)

    def _handle_busy_server(self, client: int, server: int) -> None:
        """If the other command's client was killed, cancel its build, which blocks the server."""
        if is_running(client):
            self.job.announce(f"Waiting for another Bazel command (pid {client}) to finish")
        elif "bazel" in files.read_text(Path(f"/proc/{server}/cmdline")):
            self.job.announce(
                f"Cancelling the build that a killed Bazel command (pid {client}) left running"
            )
            with suppress(OSError):
                os.kill(server, signal.SIGINT)
                self.has_cancelled = True


def printable(output: str) -> str:
    """Remove the terminal codes that erase lines, so that the progress lines stay visible."""
    return output.replace(_ERASE_LINE_ABOVE, "").replace("\r", "")


def _left_on_screen(output: str) -> str:
    """Return the text that a terminal would finally show, without the erased progress lines."""
    lines: list[str] = []
    for line in output.split("\n"):
        del lines[max(0, len(lines) - line.count(_ERASE_LINE_ABOVE)) :]
        lines.append(printable(line))
    return "\n".join(lines)
