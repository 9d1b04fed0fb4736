"""The quick no-op: a run that would see all that an earlier no-op saw repeats that one's output.

It is tried before the command line is parsed, so this module and its imports must stay light.
Any difference or doubt leaves the run to the full path.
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

COMMANDS = ("all", "op", "check")


class NoOp(TypedDict):
    """A run that had nothing to do."""

    circumstances: str
    resources: str
    locked_folders: list[str]
    fingerprint: "Fingerprint"
    transcript: list[tuple[int, str]]
    """What it wrote, piece by piece, each with the descriptor that it went to."""


def repeat_no_op(arguments: Sequence[str]) -> bool:
    """Write the output of an earlier no-op that still holds, and return whether that was done."""
    if not arguments or arguments[0] not in COMMANDS:
        return False
    with suppress(OSError):
        config = _config(arguments)
        if not config:
            return False
        folder = state_layout.no_ops_dir(config.parent.resolve() / location.STATE_FOLDER)
        no_op: NoOp | None = files.read_checked(folder / file_name(arguments))
        if not no_op or no_op["circumstances"] != circumstances(config):
            return False
        for locked in no_op["locked_folders"]:
            _require_unlocked(locked)
        if _holds(no_op):
            for descriptor, text in no_op["transcript"]:
                _write(descriptor, text)
            return True
    return False


def file_name(arguments: Sequence[str]) -> str:
    return f"{digest_of([list(arguments), str(Path.cwd())])}.json"


def circumstances(config: Path) -> str:
    """Return a digest of all that bears on a run, and that it does not ask the world."""
    installed = stamps.stamp(Path(__file__).stat())  # Another install may keep another format.
    program = [opbuild.__version__, opbuild.__file__, installed, sys.executable, sys.version]
    project = [str(config.parent.resolve()), config.name]
    terminals = [os.isatty(1), os.isatty(2)]
    return digest_of([program, project, terminals, os.getuid(), os.getgroups()])


def resources() -> str:
    """Return a digest of the processors and the memory that a run may use."""
    from opbuild.tools import machine

    return digest_of([vars(machine.Machine.detect()), machine.cpu_features()])


def _holds(no_op: NoOp) -> bool:
    """Return whether all that a run observed is still the same."""
    observed = no_op["fingerprint"]
    with stamps.comparing(observed["stamps"]) as stamps_are_unchanged:
        if not stamps_are_unchanged:
            return False
        # These imports and questions take as long as the walks, so they are done beside them.
        from opbuild.engine import fingerprint

        return (
            no_op["resources"] == resources()
            and fingerprint.answers_hold(observed, os.environ)
            and stamps_are_unchanged()
        )


def _config(arguments: Sequence[str]) -> Path | None:
    """Guess at the config. A wrong guess finds no no-op of this command line."""
    for word, following in pairwise([*arguments, ""]):
        flag, equals, value = word.partition("=")
        if flag == "--config":
            return location.named_config(value if equals else following)
    return location.nearest_config()


def _require_unlocked(folder: str) -> None:
    """Raise `OSError` if another run is at work in a folder: the full path would wait for it."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    finally:
        os.close(descriptor)


def _write(descriptor: int, text: str) -> None:
    data = os.fsencode(text)
    while data:
        data = data[os.write(descriptor, data) :]
