"""A line now and then for each step that is still running, so that CI does not take it for hung."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from opbuild.cli import text

SECONDS = 30.0


@dataclass
class Running:
    doing: str
    since: float = field(default_factory=time.monotonic)

    @property
    def is_long(self) -> bool:
        return time.monotonic() - self.since > SECONDS / 2

    @property
    def elapsed(self) -> str:
        return text.duration(time.monotonic() - self.since)


class Heartbeat:
    """Calls `beat` at intervals, from a thread that starts with the first step."""

    def __init__(self, beat: Callable[[], None]) -> None:
        self._beat = beat
        self._stopped: threading.Event | None = None

    def start(self) -> None:
        if not self._stopped:
            self._stopped = threading.Event()
            threading.Thread(target=self._run, args=(self._stopped,), daemon=True).start()

    def stop(self) -> None:
        if self._stopped:
            self._stopped.set()
            self._stopped = None

    def _run(self, stopped: threading.Event) -> None:
        while not stopped.wait(SECONDS):
            self._beat()
