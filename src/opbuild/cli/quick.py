"""The quick no-op: if nothing has changed since a run that had nothing to do, replay its output.

This runs before the command line is parsed, so this module must stay fast to import.
If anything differs or is uncertain, the normal run takes over.
"""

import fcntl
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import opbuild
from opbuild.config import location
from opbuild.engine import files, stamps, state_layout
from opbuild.engine.digests import digest_of

if TYPE_CHECKING:
    from opbuild.engine.fingerprint import Fingerprint
    from opbuild.engine.head_start import HeadStart

COMMANDS = ("all", "op", "check")


class NoOp(TypedDict):
    """A run that had nothing to do."""

    circumstances: str
    """The result of `untracked_inputs_digest`."""
    resources: str
    """The result of `resources_digest`."""
    locked_folders: list[str]
    fingerprint: "Fingerprint"
    transcript: list[tuple[int, str]]
    """The run's output, as pairs of file descriptor and text."""


def replay_no_op(arguments: Sequence[str]) -> bool:
    """Print the saved output of an earlier no-op run if it is still valid. Return True if so."""
    if not arguments or arguments[0] not in COMMANDS:
        return False
    with suppress(OSError):
        config = _config(arguments)
        if not config:
            return False
        folder = state_layout.no_ops_dir(config.parent.resolve() / location.STATE_FOLDER)
        no_op: NoOp | None = files.read_checked(folder / file_name(arguments))
        if not no_op or no_op["circumstances"] != untracked_inputs_digest(config):
            return False
        for locked in no_op["locked_folders"]:
            _require_unlocked(locked)
        if _is_still_valid(no_op):
            for descriptor, text in no_op["transcript"]:
                _write(descriptor, text)
            return True
    return False


def head_start(arguments: Sequence[str]) -> "HeadStart | None":
    """Start the compile that this command line probably needs. Use the result in a `with`."""
    from opbuild.engine.head_start import HeadStart

    with suppress(OSError):
        if arguments and arguments[0] in COMMANDS and (config := _config(arguments)):
            folder = config.parent.resolve() / location.STATE_FOLDER
            config_stamp = stamps.stamp(config.stat())  # Reading could block, if it is a pipe.
            known = [file_name(arguments), untracked_inputs_digest(config), config_stamp]
            started = HeadStart(state_layout.head_start_file(folder), digest_of(known))
            started.guess(os.environ)
            return started
    return None


def file_name(arguments: Sequence[str]) -> str:
    return f"{digest_of([list(arguments), str(Path.cwd())])}.json"


def untracked_inputs_digest(config: Path) -> str:
    """Hash the inputs that `World` does not track: opbuild, Python, config path, TTYs and user."""
    installed = stamps.stamp(Path(__file__).stat())  # Another install may use another format.
    program = [opbuild.__version__, opbuild.__file__, installed, sys.executable, sys.version]
    project = [str(config.parent.resolve()), config.name]
    terminals = [os.isatty(1), os.isatty(2)]
    return digest_of([program, project, terminals, os.getuid(), os.getgroups()])


def resources_digest() -> str:
    """Hash the CPUs and memory that are available to a run."""
    from opbuild.tools import machine

    return digest_of([vars(machine.Machine.detect()), machine.cpu_features()])


def _is_still_valid(no_op: NoOp) -> bool:
    """Return whether every input of the saved run is unchanged."""
    observed = no_op["fingerprint"]
    with stamps.comparing(observed["stamps"]) as stamps_are_unchanged:
        if not stamps_are_unchanged:
            return False
        # This import and these checks are as slow as the folder scans, so they run in parallel.
        from opbuild.engine import fingerprint

        return (
            no_op["resources"] == resources_digest()
            and fingerprint.answers_are_unchanged(observed, os.environ)
            and stamps_are_unchanged()
        )


def _config(arguments: Sequence[str]) -> Path | None:
    """Guess the config's path without parsing. A wrong guess only causes a cache miss."""
    for word, following in pairwise([*arguments, ""]):
        flag, equals, value = word.partition("=")
        if flag == "--config":
            return location.named_config(value if equals else following)
    return location.nearest_config()


def _require_unlocked(folder: str) -> None:
    """Raise `OSError` if another run has locked the folder, because a normal run would wait."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    finally:
        os.close(descriptor)


def _write(descriptor: int, text: str) -> None:
    data = os.fsencode(text)
    while data:
        data = data[os.write(descriptor, data) :]
