"""Finding the dependencies whose newer releases break `import tensorflow`.

Many of TensorFlow's requirements have no upper bound, so a later release of one can break the
import. The search downgrades one suspect package at a time. It needs no list of known breakages and
no release dates.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

MOST_TRIALS = 60

Caps = Mapping[str, str]
"""Maps a package's name to the newest version to allow."""


@dataclass(frozen=True)
class Trial:
    """The result of one attempt to import TensorFlow."""

    is_imported: bool
    depth: int = 0
    """The number of TensorFlow's own modules that the import reached."""
    place: str = ""
    """The file and line at which the import failed."""
    involved: Sequence[str] = ()
    """The packages involved in the error, with the most likely cause first."""
    others: Sequence[str] = ()
    """The other packages that could be the cause, with the most recently imported first."""
    named: Sequence[str] = ()
    """The packages that any printed error names. The error may be harmless."""

    def got_past(self, earlier: "Trial", suspect: str) -> bool:
        """Return whether changing `suspect` fixed the earlier error, even if a new one follows."""
        if self.is_imported or self.depth > earlier.depth:
            return True
        has_moved = self.depth == earlier.depth and self.place != earlier.place
        return has_moved and suspect not in self.involved


class Trials(Protocol):
    """An environment in which older releases can be tried."""

    def older_releases(self, name: str) -> Sequence[str]:
        """Return the older releases that could replace an installed package, newest first."""

    def attempt(self, caps: Caps) -> Trial | None:
        """Install versions within the caps and import TensorFlow. Return None if pip fails."""


class _TooManyTrials(Exception):
    pass


class DowngradeSearch:
    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self._done: dict[frozenset[tuple[str, str]], Trial | None] = {}

    def caps(self) -> Caps | None:
        """Return version caps with which TensorFlow imports, or None if the search finds none.

        The result is empty if installing TensorFlow's requirements was enough.
        """
        caps: Caps = {}
        try:
            while trial := self._attempt(caps):
                if trial.is_imported:
                    return caps
                # A package that was already downgraded may be broken in another way.
                likely = list(dict.fromkeys([*trial.involved, *trial.named, *caps]))
                others = [name for name in trial.others if name not in likely]
                cap = self._find_cap(trial, likely, caps) or self._find_cap(trial, others, caps)
                if not cap:
                    break
                caps = {**caps, **cap}
        except _TooManyTrials:
            pass
        return None

    def _find_cap(self, failure: Trial, suspects: Sequence[str], caps: Caps) -> Caps | None:
        """Return one more version cap that fixes `failure`, or None.

        Each round goes twice as many releases back for every suspect. A recent release is the most
        likely cause, so it is found early even if the first suspects are not at fault.
        """
        remaining = list(suspects)
        start, end = 0, 1
        while remaining:
            for name in list(remaining):
                releases = self._releases_below(name, caps)
                window = releases[start:end]
                if not window:
                    remaining.remove(name)
                elif self._is_old_enough(failure, caps, name, window[-1]):
                    if version := self._newest_fix(failure, caps, name, window):
                        return {name: version}
                    remaining.remove(name)
            start, end = end, 2 * end
        return None

    def _newest_fix(
        self, failure: Trial, caps: Caps, name: str, window: Sequence[str]
    ) -> str | None:
        """Bisect `window` for the newest release that fixes `failure`. The last is old enough.

        If TensorFlow imports with the last release, only a successful import counts as a fix.
        """
        last = self._attempt({**caps, name: window[-1]})

        def is_old_enough(version: str) -> bool:
            if last and last.is_imported:
                trial = self._attempt({**caps, name: version})
                return bool(trial and trial.is_imported)
            return self._is_old_enough(failure, caps, name, version)

        version = window[bisect_left(window, True, key=is_old_enough)]
        return version if self._attempt({**caps, name: version}) else None

    def _is_old_enough(self, failure: Trial, caps: Caps, name: str, version: str) -> bool:
        """Return whether a release fixes the failure, or is older than the requirements allow."""
        trial = self._attempt({**caps, name: version})
        return not trial or trial.got_past(failure, name)

    def _releases_below(self, name: str, caps: Caps) -> Sequence[str]:
        releases = self._trials.older_releases(name)
        if name in caps:
            return releases[releases.index(caps[name]) + 1 :]
        return releases

    def _attempt(self, caps: Caps) -> Trial | None:
        key = frozenset(caps.items())
        if key not in self._done:
            if len(self._done) == MOST_TRIALS:
                raise _TooManyTrials
            self._done[key] = self._trials.attempt(caps)
        return self._done[key]


def as_requirements(caps: Caps) -> list[str]:
    return [f"{name}<={version}" for name, version in caps.items()]
