"""A head start: the last run's compile, started again while opbuild is still being imported.

This is only a guess. Its outputs go to a temporary folder. They are used only if a step then asks
for the same command, and finds that no input has changed since the guess. This module is imported
before the guess is made, so its imports must stay light.
"""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, TypedDict

from opbuild.engine import disk, files, reaper
from opbuild.engine.digests import hash_file

_POLL_SECONDS = 0.002
_MOST_VERSIONS = 16
_LOG = "log"


class PlainCommand(TypedDict):
    """A command, as plain data."""

    words: list[str]
    cwd: str
    env: dict[str, str | None]
    outputs: list[str]
    """The words that name the files that the command writes."""


class _Saved(TypedDict):
    circumstances: str
    command: PlainCommand
    source: str
    versions: list[str]
    """The digests of the source's latest contents. The store may have an object for these."""


class Finished(NamedTuple):
    returncode: int
    output: str
    files: list[Path]
    """The temporary file for each of the command's outputs."""
    started_ns: int
    """The time of the project's file system when the command started."""


class HeadStart(ExitStack):
    """Use it in a `with` block, at the end of which an unused guess is stopped and removed."""

    def __init__(self, path: Path, circumstances: str) -> None:
        """`path` is the file for the saved command. Other `circumstances` make it unusable."""
        super().__init__()
        self._path = path
        self._circumstances = circumstances
        saved: _Saved | None = files.read_checked(path)
        self._saved = saved if saved and saved["circumstances"] == circumstances else None
        self._running: tuple[subprocess.Popen[bytes], list[Path], int] | None = None

    def guess(self, environment: Mapping[str, str]) -> None:
        """Start the saved command if its source has new content."""
        with suppress(OSError):
            if self._saved and hash_file(self._saved["source"]) not in self._saved["versions"]:
                self._start(self._saved["command"], environment)

    def take(self, command: PlainCommand, check_stopped: Callable[[], None]) -> Finished | None:
        """If this command was the guess, wait for it. Return None if the result is not usable."""
        if not (self._running and self._saved and self._saved["command"] == command):
            return None
        (process, outputs, started_ns), self._running = self._running, None
        while process.poll() is None:
            check_stopped()
            time.sleep(_POLL_SECONDS)
        log = outputs[0].with_name(_LOG)
        has_other_outputs = not set(log.parent.iterdir()) <= {log, *outputs}
        if process.returncode < 0 or has_other_outputs:
            return None
        text = log.read_bytes().decode(errors="replace")
        return Finished(process.returncode, text.removesuffix("\n"), outputs, started_ns)

    def content_for(self, command: PlainCommand, source: Path, digest: str) -> bytes:
        """Return what to write to the saved file, so that the next run guesses this command."""
        versions = [digest, *(self._saved["versions"] if self._saved else ())][:_MOST_VERSIONS]
        saved = _Saved(
            circumstances=self._circumstances,
            command=command,
            source=str(source),
            versions=versions,
        )
        return files.checked(saved)

    def _start(self, command: PlainCommand, environment: Mapping[str, str]) -> None:
        folder = self.enter_context(disk.scratch())
        outputs = {word: folder / Path(word).name for word in command["outputs"]}
        os.utime(self._path)
        started_ns = self._path.stat().st_ctime_ns
        variables = {**environment, **command["env"]}
        # A server that the compiler starts could keep a pipe open forever, so use a file.
        with (folder / _LOG).open("wb") as log:
            process = subprocess.Popen(
                [outputs.get(word, word) for word in command["words"]],
                cwd=command["cwd"],
                env={name: value for name, value in variables.items() if value is not None},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                preexec_fn=_allow_stop_signals,  # This is safe, because no thread has started yet.
            )
        self.enter_context(process)
        self.callback(_stop, process)
        self._running = (process, list(outputs.values()), started_ns)


def _allow_stop_signals() -> None:
    """Undo what the compiler would inherit: opbuild blocks signals while it is being imported."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A script's background job ignores SIGINT.
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """Stop the compiler gently, so that it removes its own temporary files."""
    if process.poll() is None:
        reaper.end_groups([process.pid])
