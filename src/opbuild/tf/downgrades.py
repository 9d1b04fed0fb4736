"""Finding the dependencies whose later releases break `import tensorflow`.

TensorFlow leaves many of its requirements open-ended, so a release that comes out after it can
break it. The search tries older releases of one suspect at a time. It needs no table of known
breaks and no release dates.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

MOST_TRIALS = 60

Caps = Mapping[str, str]
"""By package: the newest version to allow."""


@dataclass(frozen=True)
class Trial:
    """How one import went."""

    is_imported: bool
    depth: int = 0
    """How many of TensorFlow's own modules it reached."""
    place: str = ""
    """The file and line at which it failed."""
    involved: Sequence[str] = ()
    """The packages that the error involves, the most suspect first."""
    others: Sequence[str] = ()
    """The other packages that could be at fault, the last imported first."""

    def is_past(self, earlier: "Trial", suspect: str) -> bool:
        """Return whether changing `suspect` cured the earlier failure. Another may follow it."""
        if self.is_imported or self.depth > earlier.depth:
            return True
        has_moved = self.depth == earlier.depth and self.place != earlier.place
        return has_moved and suspect not in self.involved


class Trials(Protocol):
    """An environment in which older releases can be tried."""

    def older_releases(self, name: str) -> Sequence[str]:
        """Return the releases that may replace the installed one, the newest first."""

    def attempt(self, caps: Caps) -> Trial | None:
        """Install packages within the caps, and import TensorFlow. None if pip refuses."""


class _TooManyTrials(Exception):
    pass


class DowngradeSearch:
    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self._done: dict[frozenset[tuple[str, str]], Trial | None] = {}

    def caps(self) -> Caps | None:
        """Return caps under which TensorFlow imports, or None if the search finds none.

        No caps are needed where pip only had to install what TensorFlow requires.
        """
        caps: Caps = {}
        try:
            while trial := self._attempt(caps):
                if trial.is_imported:
                    return caps
                # An older release of a package that was at fault may be broken in another way.
                likely = list(dict.fromkeys([*trial.involved, *caps]))
                others = [name for name in trial.others if name not in likely]
                cap = self._cure(trial, likely, caps) or self._cure(trial, others, caps)
                if not cap:
                    break
                caps = {**caps, **cap}
        except _TooManyTrials:
            pass
        return None

    def _cure(self, failure: Trial, suspects: Sequence[str], caps: Caps) -> Caps | None:
        """Return one more cap, which gets the import past a failure.

        Each round takes every suspect twice as far back as the round before. A recent break is
        the most likely, so it is found early even if the first suspects are innocent.
        """
        remaining = list(suspects)
        start, end = 0, 1
        while remaining:
            for name in list(remaining):
                releases = self._releases_below(name, caps)
                window = releases[start:end]
                if not window:
                    remaining.remove(name)
                elif self._is_far_enough(failure, caps, name, window[-1]):
                    if version := self._newest_cure(failure, caps, name, window):
                        return {name: version}
                    remaining.remove(name)
            start, end = end, 2 * end
        return None

    def _newest_cure(
        self, failure: Trial, caps: Caps, name: str, window: Sequence[str]
    ) -> str | None:
        """Bisect releases, of which the last is far enough back.

        If TensorFlow imports with that release, another failure does not count as a cure.
        """
        last = self._attempt({**caps, name: window[-1]})

        def is_far_enough(version: str) -> bool:
            if last and last.is_imported:
                trial = self._attempt({**caps, name: version})
                return bool(trial and trial.is_imported)
            return self._is_far_enough(failure, caps, name, version)

        version = window[bisect_left(window, True, key=is_far_enough)]
        return version if self._attempt({**caps, name: version}) else None

    def _is_far_enough(self, failure: Trial, caps: Caps, name: str, version: str) -> bool:
        """Return whether a release cures the failure, or is older than the requirements allow."""
        trial = self._attempt({**caps, name: version})
        return not trial or trial.is_past(failure, name)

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
