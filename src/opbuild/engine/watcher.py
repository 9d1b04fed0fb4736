"""Waiting until something that a run has looked at is no longer as it was.

It polls. That sees an editor's rename like any other change, and works in containers and on
mounts where file events do not arrive. To stay cheap on a large tree, each poll looks at the most
recently changed paths, and at the next few of the others in turn.
"""

import itertools
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from opbuild.engine.world import World

_PAUSE_SECONDS = 0.1
_NEWEST = 250
_OTHERS_IN_TURN = 1000

_Stamp = tuple[int, ...]


class Watcher:
    def __init__(self, world: World, ignored: Sequence[Path]) -> None:
        """Watch what a world has observed, but for all that lies in the `ignored` folders."""
        self._world = world
        self._ignored = tuple(f"{folder}/" for folder in ignored)
        seen = world.observed
        self._files = {name: was for name, was in seen.files.items() if self._counts(name)}
        self._folders = {top: was for top, was in seen.folders.items() if self._counts(top.path)}
        self._answers = {
            question: was
            for question, was in seen.questions.items()
            if self._counts(question.subject) and question.paths()
        }

    def wait_for_change(self) -> None:
        while True:
            # The stamps come first, so that a change during the comparison is not lost.
            stamps = {path: _stamp(path) for path in self._paths()}
            if self._has_changed():
                return
            _wait_for_new_stamp(stamps)

    def _counts(self, name: str) -> bool:
        return not f"{self._world.path(name)}/".startswith(self._ignored)

    def _paths(self) -> Iterable[str]:
        """Yield every path whose `stat` changes when an observation may have."""
        for name in self._files:
            yield str(self._world.path(name))
        for folder in self._folders:
            yield from self._world.paths_in(folder)
        for question in self._answers:
            yield from filter(self._counts, question.paths())

    def _has_changed(self) -> bool:
        world = self._world
        world.invalidate()
        return (
            world.files(self._files).digests != self._files
            or any(question.ask() != was for question, was in self._answers.items())
            or any(world.folder_digest(folder) != was for folder, was in self._folders.items())
        )


def _wait_for_new_stamp(stamps: dict[str, _Stamp]) -> None:
    newest_first = sorted(stamps, key=stamps.__getitem__, reverse=True)
    newest, others = newest_first[:_NEWEST], newest_first[_NEWEST:]
    in_turn = itertools.cycle(others)
    while True:
        time.sleep(_PAUSE_SECONDS)
        some = itertools.islice(in_turn, min(len(others), _OTHERS_IN_TURN))
        if any(_stamp(path) != stamps[path] for path in itertools.chain(newest, some)):
            return


def _stamp(path: str) -> _Stamp:
    """Return what tells that a file has changed, with the time of that first; none if absent."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return ()
    return (status.st_ctime_ns, status.st_mtime_ns, status.st_ino, status.st_size)
