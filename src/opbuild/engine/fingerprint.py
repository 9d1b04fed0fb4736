"""A run's fingerprint: everything that the run observed, saved so that it is quick to compare.

A fingerprint does not decide whether steps are stale. It only shows that a new run would observe
the same things. Files are compared by their `stat`, and are not hashed. The quick no-op imports
this module, so its imports must stay light.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypedDict

from opbuild.engine import questions, stamps
from opbuild.engine.digests import digest_of
from opbuild.engine.questions import Question

if TYPE_CHECKING:
    from opbuild.engine.world import World


class Fingerprint(TypedDict):
    variables: dict[str, str]
    """For each pattern, the digest of the environment variables whose names match it."""
    questions: list[tuple[str, list[Any], str]]
    """For each question: its class name, its fields, and the digest of its answer."""
    stamps: stamps.Stamps


def take(world: "World", started_ns: int) -> Fingerprint | None:
    """Return a run's fingerprint, or None if an input may have changed since the run began."""
    seen = world.observed
    tops = [str(world.path(folder.path)) for folder in seen.folders]
    singles = [str(world.path(name)) for name in seen.files if not name.endswith(("/", "/."))]
    stamped = stamps.take_if_old_enough([*tops, *singles], seen.walked, started_ns)
    if not stamped:
        return None
    # Timestamps do not reveal a deleted file, or a symlink that points to another old file.
    world.invalidate()
    if world.files(seen.files).digests != seen.files:
        return None
    return Fingerprint(
        variables={pattern: digest_of(found) for pattern, found in seen.variables.items()},
        questions=[
            (type(question).__name__, list(vars(question).values()), digest_of(answer))
            for question, answer in seen.questions.items()
        ],
        stamps=stamped,
    )


def answers_are_unchanged(fingerprint: Fingerprint, environment: Mapping[str, str]) -> bool:
    """Return whether the variables and the answers are unchanged. Files are not compared."""
    for pattern, digest in fingerprint["variables"].items():
        if digest_of(questions.variables(pattern, environment)) != digest:
            return False
    for kind, fields, digest in fingerprint["questions"]:
        question: Question[Any] = getattr(questions, kind)(*fields)
        if digest_of(question.ask()) != digest:
            return False
    return True
