"""Heartbeats: regular "still running" lines, so that CI does not treat a long step as hung."""

import threading
import time
from collections import deque
from collections.abc import Callable

from opbuild.cli import text

FIRST_SECONDS = 10.0
"""How long a step runs before its first heartbeat."""
SECONDS = 30.0
"""The time between a step's later heartbeats."""
_FREQUENT_SECONDS = 3.0
_CHECKS_BEFORE_FIRST = 10
_MIN_ESTIMATE_SECONDS = 30
_RATE_KNOWN_AFTER_SECONDS = 300


class RunningStep:
    """A step that has started: what it is doing, and when its next heartbeat is due."""

    def __init__(self, last_seconds: float | None = None, *, is_frequent: bool = False) -> None:
        self._last_seconds = last_seconds or 0
        self.activity = ""
        self._started = time.monotonic()
        self._period = _FREQUENT_SECONDS if is_frequent else SECONDS
        self._next_beat = self._started + min(self._period, FIRST_SECONDS)
        self._counts: deque[tuple[float, int]] = deque()
        """(seconds elapsed, actions completed) samples from the second half of the run so far."""
        self._total = 0

    def advance(self, activity: str, count: tuple[int, int] | None) -> None:
        self.activity = activity
        if count:
            seconds = time.monotonic() - self._started
            done, self._total = count
            self._counts.append((seconds, done))
            while self._counts[0][0] < seconds / 2:
                self._counts.popleft()

    @property
    def elapsed(self) -> str:
        """How long the step has run, and the time left, as text."""
        seconds = time.monotonic() - self._started
        left = self._seconds_left_at_recent_rate(seconds)
        # Bazel's total counts only the actions that it has reached, so it may still grow tenfold.
        scope = " for the known actions"
        if left is None:
            left, scope = self._last_seconds - seconds, ""
        if left < _MIN_ESTIMATE_SECONDS:
            return text.duration(seconds)
        return f"{text.duration(seconds)} (about {text.duration(left)} left{scope})"

    def _seconds_left_at_recent_rate(self, seconds: float) -> float | None:
        # The first actions are unusually fast, so the rate is only used after some time.
        if seconds >= _RATE_KNOWN_AFTER_SECONDS and self._counts:
            (since, done_then), (_, done) = self._counts[0], self._counts[-1]
            if done > done_then:
                return (self._total - done) * (seconds - since) / (done - done_then)
        return None

    def take_beat(self) -> bool:
        """Return whether a heartbeat is due. If so, schedule the next heartbeat."""
        is_due = time.monotonic() >= self._next_beat
        if is_due:
            self._next_beat = time.monotonic() + self._period
        return is_due


def start(beat: Callable[[], None]) -> threading.Event:
    """Call `beat` regularly from a new thread. Set the returned event to stop the thread."""
    stopped = threading.Event()

    def run() -> None:
        while not stopped.wait(FIRST_SECONDS / _CHECKS_BEFORE_FIRST):
            beat()

    threading.Thread(target=run, daemon=True).start()
    return stopped
