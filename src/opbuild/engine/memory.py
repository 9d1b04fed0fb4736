"""The peak memory of a step's processes, taken together."""

import threading
from contextlib import suppress

_FIRST_SECONDS, _LONGEST_SECONDS = 0.1, 1.0


class MemoryWatch:
    """Samples process trees from a thread, which starts with the first of them."""

    def __init__(self) -> None:
        self.peak: int | None = None
        self._roots: set[int] = set()
        self._done = threading.Event()
        self._lock = threading.Lock()

    def add(self, pid: int) -> None:
        with self._lock:
            if not self._roots:
                threading.Thread(target=self._watch, daemon=True).start()
            self._roots.add(pid)

    def stop(self) -> None:
        self._done.set()

    def _watch(self) -> None:
        pause = _FIRST_SECONDS
        while not self._done.wait(pause):
            self.peak = max(self.peak or 0, self._sample()) or None
            pause = min(pause * 1.1, _LONGEST_SECONDS)

    def _sample(self) -> int:
        import psutil  # A run with nothing to do need not pay for it.

        resident = {}
        for pid in list(self._roots):
            with suppress(psutil.Error):
                root = psutil.Process(pid)
                for process in (root, *root.children(recursive=True)):
                    with suppress(psutil.Error):
                        resident[process.pid] = process.memory_info().rss
        return sum(resident.values())
