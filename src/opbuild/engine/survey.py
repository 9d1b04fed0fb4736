"""A run's observations in a form that is kept on disk, and that is quick to compare with the world.

A survey decides nothing about steps. It only tells that a run would see all that an earlier one
saw. Its modules are quick to import: no file is hashed, and each is known by its `stat` alone.
"""

import os
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import astuple
from typing import TYPE_CHECKING, Any, TypedDict

from opbuild.engine import questions
from opbuild.engine.digests import digest_of
from opbuild.engine.questions import Question
from opbuild.engine.stamps import is_settled, stamp

if TYPE_CHECKING:
    from opbuild.engine.world import World

_SEPARATOR = "\0"

Stamps = tuple[str, str, int]
"""A folder, the joined names of paths from there, and the hash of their stamps."""


class Survey(TypedDict):
    variables: dict[str, str]
    """For each pattern of names, the digest of the variables that match it."""
    questions: list[tuple[str, list[Any], str]]
    """The kind of each, its fields, and the digest of its answer."""
    singles: Stamps
    """The paths that were looked at one by one."""
    walked: list[Stamps]
    """Each folder that was walked, with all that is in it."""


def take(world: "World", started_ns: int) -> Survey | None:
    """Return what a run has observed; None if any of it may have changed since the run began."""
    seen = world.observed
    tops = [str(world.path(folder.path)) for folder in seen.folders]
    singles = [str(world.path(name)) for name in seen.files if not name.endswith("/")]
    groups = [("/", _SEPARATOR.join([*tops, *singles]))]
    groups += [(folder, entries.replace("/", _SEPARATOR)) for folder, entries in seen.walked]

    stamps = []
    for folder, names in groups:
        statuses = _statuses(folder, names)
        if not statuses:  # The folder is gone.
            return None
        if not all(is_settled(status, started_ns) for status in statuses if status):
            return None
        stamps.append((folder, names, _hash(statuses)))
    # A file that is gone, or a link that leads to another old file, has left no new time.
    world.invalidate()
    if world.files(seen.files).digests != seen.files:
        return None
    return Survey(
        variables={pattern: digest_of(found) for pattern, found in seen.variables.items()},
        questions=[
            (type(question).__name__, list(astuple(question)), digest_of(answer))
            for question, answer in seen.questions.items()
        ],
        singles=stamps[0],
        walked=stamps[1:],
    )


def holds(survey: Survey, environment: Mapping[str, str]) -> bool:
    """Return whether all that was observed is still the same."""
    for pattern, digest in survey["variables"].items():
        if digest_of(questions.variables(pattern, environment)) != digest:
            return False
    if not _is_unchanged(*survey["singles"]):  # Most edits end here.
        return False
    # A question may wait for a child process, so they are asked beside the walk.
    verdicts: list[bool] = []
    asking = threading.Thread(target=_ask_again, args=(survey, verdicts), daemon=True)
    asking.start()
    if not all(_is_unchanged(*group) for group in survey["walked"]):
        return False
    asking.join()
    return verdicts == [True] * len(survey["questions"])


def _ask_again(survey: Survey, verdicts: list[bool]) -> None:
    """Add, for each question, whether its answer is the same."""
    with suppress(OSError):
        for kind, fields, digest in survey["questions"]:
            question: Question[Any] = getattr(questions, kind)(*fields)
            verdicts.append(digest_of(question.ask()) == digest)


def _is_unchanged(folder: str, names: str, expected: int) -> bool:
    return _hash(_statuses(folder, names)) == expected


def _statuses(folder: str, names: str) -> list[os.stat_result | None]:
    """Return the status of what each name leads to. This loop is most of a quick no-op."""
    statuses: list[os.stat_result | None] = []
    try:
        descriptor = os.open(folder, os.O_PATH)
    except OSError:
        return statuses
    for name in names.split(_SEPARATOR):
        try:
            statuses.append(os.stat(name, dir_fd=descriptor))
        except OSError:
            statuses.append(None)
    os.close(descriptor)
    return statuses


def _hash(statuses: Iterable[os.stat_result | None]) -> int:
    return hash(tuple([stamp(status) if status else () for status in statuses]))
