"""Waiting for a change to any file or folder that a run has read.

The watcher polls. Polling also detects an editor that saves by renaming, and works in containers
and on mounts that deliver no file events. To stay cheap on a large tree, each poll checks the most
recently changed paths, and one batch of the other paths in rotation.
"""

import itertools
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from opbuild.engine import stamps
from opbuild.engine.stamps import Stamps
from opbuild.engine.world import World

_PAUSE_SECONDS = 0.1
_NEWEST = 250
_OTHERS_IN_TURN = 1000


class Watcher:
    def __init__(self, world: World, ignored: Sequence[Path]) -> None:
        """Watch everything that `world` has observed, except paths in the `ignored` folders."""
        self._world = world
        self._ignored = tuple(f"{folder}/" for folder in ignored)
        seen = world.observed
        self._files = {name: was for name, was in seen.files.items() if self._watches(name)}
        self._folders = {top: was for top, was in seen.folders.items() if self._watches(top.path)}
        self._answers = {
            question: was
            for question, was in seen.questions.items()
            if self._watches(question.subject) and question.paths()
        }

    def wait_for_change(self) -> None:
        while True:
            # Take the stamps first, so that a change during the comparison is not lost.
            newest, others = _stamps_by_age(self._paths())
            if self._has_changed():
                return
            _wait_for_new_stamp(newest, others)

    def _watches(self, name: str) -> bool:
        return not f"{self._world.path(name)}/".startswith(self._ignored)

    def _paths(self) -> Iterable[str]:
        """Yield every path whose `stat` must be polled to detect a change to an observation."""
        for name in self._files:
            yield str(self._world.path(name))
        for folder in self._folders:
            yield from self._world.paths_in(folder)
        for question in self._answers:
            yield from filter(self._watches, question.paths())

    def _has_changed(self) -> bool:
        world = self._world
        world.invalidate()
        return (
            world.files(self._files).digests != self._files
            or any(question.ask() != was for question, was in self._answers.items())
            or any(world.folder_digest(folder) != was for folder, was in self._folders.items())
        )


def _stamps_by_age(paths: Iterable[str]) -> tuple[Stamps, list[Stamps]]:
    """Return the `stat` stamps of the most recently changed paths, and batches for the rest."""
    ordered = sorted(set(paths), key=_changed_ns, reverse=True)
    starts = range(_NEWEST, len(ordered), _OTHERS_IN_TURN)
    others = [stamps.take(ordered[start : start + _OTHERS_IN_TURN]) for start in starts]
    return stamps.take(ordered[:_NEWEST]), others


def _wait_for_new_stamp(newest: Stamps, others: Sequence[Stamps]) -> None:
    for batch in itertools.cycle(others or [stamps.take([])]):
        time.sleep(_PAUSE_SECONDS)
        if not (stamps.are_unchanged(newest) and stamps.are_unchanged(batch)):
            return


def _changed_ns(path: str) -> int:
    try:
        return os.stat(path).st_ctime_ns  # noqa: PTH116
    except OSError:
        return 0
