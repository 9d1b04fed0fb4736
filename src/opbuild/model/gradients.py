"""The facts that decide whether a library's gradient file is right."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class GradientImport:
    """What happened when a library's module, and so its gradient file, was imported."""

    is_finished: bool = False
    """False if the process ended during the import."""
    error: str | None = None
    unknown_names: tuple[str, ...] = ()
    """The names that the user's code registered, and for which the process had no op."""
    used_tensorflow: bool = False
    """Whether the import ran an op or built a graph, and so may have run the library's code."""


@dataclass(frozen=True)
class KnownOps:
    """The ops of all the project's libraries."""

    names: tuple[str, ...] = ()
    unverified: Mapping[str, str] = field(default_factory=dict)
    """Maps each library that has not been verified since its last edit to its module's name.

    Such a library may have any op.
    """
    check_ignore: tuple[str, ...] = ()
    """The entries of every library, because one library's import may run another's gradients."""
