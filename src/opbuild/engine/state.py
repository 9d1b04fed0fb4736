"""The folder in which a project's build state is kept."""

import os
from contextlib import suppress
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.records import Ledger, Records, file_name
from opbuild.engine.store import Store
from opbuild.engine.world import World


class BuildState:
    def __init__(self, root: Path, folder: Path, store: Store) -> None:
        self.store = store
        self.folder = folder
        self.logs = folder / "logs"
        self.scratch = folder / "tmp"
        self.holder = folder / "holder"
        self.records = Records(folder / "records")
        self.ledger = Ledger(folder / "made.jsonl")
        self.world = World(root, os.environ)
        self.world.keep_stat_caches_in(folder / "digests", store.folder / "digests")

    def log(self, step: str) -> Path:
        return self.logs / f"{file_name(step)}.log"

    def filesystem_time_ns(self) -> int:
        """Now, by the clock that stamps files: it is coarser than the system's, or remote."""
        self.logs.touch()
        return self.logs.stat().st_ctime_ns

    def save(self) -> None:
        for cache in self.world.stat_caches.values():
            for path in cache.copies if cache.is_modified else ():
                with suppress(OSError):  # Forgetting only costs time.
                    files.write(path, files.checked(cache.entries))
        self.store.trim()

    def prepare(self) -> None:
        """Make the folder ready for a run. Call it with the project locked."""
        files.remove(self.scratch)
        if not self.logs.is_dir():
            self.logs.mkdir(parents=True)
            files.write(self.folder / ".gitignore", "*\n")

    def erase(self) -> None:
        """Remove the state, and nothing else that may have been put in the folder."""
        for name in ("logs", "tmp", "holder", "records", "made.jsonl", "digests", ".gitignore"):
            files.remove(self.folder / name)
        files.remove_if_empty(self.folder)
