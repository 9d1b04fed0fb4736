"""A run's observations in a form that is kept on disk, and that is quick to compare with the world.

A survey decides nothing about steps. It only tells that a run would see all that an earlier one
saw. Its modules are quick to import: no file is hashed, and each is known by its `stat` alone.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypedDict

from opbuild.engine import questions, stamps
from opbuild.engine.digests import digest_of
from opbuild.engine.questions import Question
from opbuild.engine.stamps import Stamped

if TYPE_CHECKING:
    from opbuild.engine.world import World


class Survey(TypedDict):
    variables: dict[str, str]
    """For each pattern of names, the digest of the variables that match it."""
    questions: list[tuple[str, list[Any], str]]
    """The kind of each, its fields, and the digest of its answer."""
    singles: Stamped
    """The paths that were looked at one by one."""
    walked: list[Stamped]
    """Each folder that was walked, with all that is in it."""


def take(world: "World", started_ns: int) -> Survey | None:
    """Return what a run has observed; None if any of it may have changed since the run began."""
    seen = world.observed
    tops = [str(world.path(folder.path)) for folder in seen.folders]
    singles = [str(world.path(name)) for name in seen.files if not name.endswith(("/", "/."))]
    groups = [("/", stamps.SEPARATOR.join([*tops, *singles])), *seen.walked]
    stamped = stamps.take(groups, started_ns)
    if not stamped:
        return None
    # A file that is gone, or a link that leads to another old file, has left no new time.
    world.invalidate()
    if world.files(seen.files).digests != seen.files:
        return None
    return Survey(
        variables={pattern: digest_of(found) for pattern, found in seen.variables.items()},
        questions=[
            (type(question).__name__, list(vars(question).values()), digest_of(answer))
            for question, answer in seen.questions.items()
        ],
        singles=stamped[0],
        walked=stamped[1:],
    )


def answers_hold(survey: Survey, environment: Mapping[str, str]) -> bool:
    """Return whether the variables and the answers are the same. The stamps are compared apart."""
    for pattern, digest in survey["variables"].items():
        if digest_of(questions.variables(pattern, environment)) != digest:
            return False
    for kind, fields, digest in survey["questions"]:
        question: Question[Any] = getattr(questions, kind)(*fields)
        if digest_of(question.ask()) != digest:
            return False
    return True
