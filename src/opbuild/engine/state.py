"""A project's state folder: the steps' records and logs, the ledger and the stat caches."""

import copy
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from opbuild.engine import disk, files, records
from opbuild.engine.folders import Folder
from opbuild.engine.gate import Output, ProjectGate
from opbuild.engine.node import Node
from opbuild.engine.records import Record, file_name
from opbuild.engine.state_layout import head_start_file, no_ops_dir, private_part, variants_dir
from opbuild.engine.store import Store
from opbuild.engine.world import World
from opbuild.model import Failure, Profile

_LOG_HEADING = re.compile(rb"# ([\w-]+)(:.*)?: ")
_OTHER_LOG_SUFFIX = ".opbuild.log"


class BuildState:
    """All that persists between a project's runs, and the world and the gate that access it."""

    def __init__(
        self,
        world: World,
        store: Store,
        folder: Path,
        step_folders: Sequence[Path],
        profile: Profile = Profile.RELEASE,
    ) -> None:
        """`step_folders` are the private folders in which the steps keep their files."""
        self.profile = profile
        self.variant: str | None = None
        self.world = world
        self.store = store
        self.folder = folder
        self.step_folders = step_folders
        private = private_part(folder)
        self.holder = private / "holder"
        """A file that names the run that holds the project's lock."""
        self.locked_folders: list[Path] = []
        self.scratch_parent = private / "tmp"
        self.no_ops = no_ops_dir(folder)
        self._read_records: dict[str, Record | None] = {}
        self._variants: dict[str, BuildState] = {}
        self._private = private
        self._logs = folder / "logs"
        self._records = private / "records"
        self._stat_caches = private / "digests"
        self._ledger = private / "made.jsonl"
        self._own = [self.holder, self.no_ops, self._records, self._stat_caches, self._ledger]
        self._own += [head_start_file(folder), variants_dir(folder), *step_folders]
        self.gate = ProjectGate(world.root, self._ledger, self._own)
        world.keep_stat_caches_in(self._stat_caches, store.folder / "digests")

    def of_variant(self, name: str | None) -> "BuildState":
        """Return a view of this state with a variant's own records, logs and scratch folder.

        All variants share the world, the store, the gate and the locks.
        """
        if name is None:
            return self
        if name not in self._variants:
            folder = variants_dir(self.folder) / name
            state = copy.copy(self)
            state.variant = name
            state.scratch_parent = folder / "tmp"
            state._logs = folder / "logs"
            state._records = folder / "records"
            state._read_records = {}
            self._variants[name] = state
        return self._variants[name]

    @property
    def is_writable(self) -> bool:
        return files.can_write(self._records)

    def name_of(self, node: Node[Any]) -> str:
        """Return the name under which a node's record and log are kept."""
        return self.in_profile(node.name) if node.is_per_profile else node.name

    def in_profile(self, step: str) -> str:
        return record_name(step, self.profile)

    def record(self, step: str) -> Record | None:
        if step not in self._read_records:  # Cached: the wheel step's record lists the whole tree.
            self._read_records[step] = records.read(self._record_path(step))
        return self._read_records[step]

    def unfinished_since(self, step: str) -> int | None:
        """Return when a step's last run began if it failed or was interrupted, or else None."""
        record = self.record(step)
        if not record or record.is_finished:
            return None
        return self._record_path(step).stat().st_ctime_ns

    def put_record(self, step: str, record: Record) -> None:
        self.gate.write(self._record_path(step), records.encode(record))
        self._read_records.pop(step, None)

    def log(self, step: str) -> Output:
        """Return a step's log file. It gets another name if a user's file has the usual name."""
        usual = Output(self._logs / f"{file_name(step)}.log", _is_log)
        if self.gate.owns(usual):
            return usual
        return Output(usual.path.with_suffix(_OTHER_LOG_SUFFIX), _is_log)

    def filesystem_time_ns(self) -> int:
        """Return the file system's current time. Its clock is coarser than ours, or is remote."""
        os.utime(self._records)  # `touch` would create a file if the folder is gone.
        return self._records.stat().st_ctime_ns

    def prepare(self) -> None:
        """Prepare the state folder for a run. The project must be locked."""
        disk.remove_temporary_files(self.scratch_parent)
        self._records.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(self._ignore_file.path):
            with self.gate.open(self._ignore_file) as stream:
                stream.write("*\n")

    def observe_state_files(self) -> None:
        """Add the records, the logs and the ledger to the run's observations."""
        self.world.files([self._ledger, self._ignore_file.path])
        for state in (self, *self._variants.values()):
            self.world.folder(Folder(str(state._records)))
            self.world.files(self.world.glob("*.log", state._logs))

    def save(self) -> None:
        """Save the cached digests for the next run, and keep the store under its size limit."""
        for cache in self.world.stat_caches.values():
            if cache.is_modified:
                self._save_copies(files.checked(cache.entries), cache.copies)
                cache.is_modified = False
        unsaved = self.world.folder_digests.unsaved
        while unsaved:
            path, known = unsaved.popitem()
            self._save_copies(files.checked(known), [path])
        self.store.trim()

    def erase(self) -> None:
        """Delete opbuild's files from the state folder, and leave any other files there."""
        disk.remove_temporary_files(self.scratch_parent)
        for path in self._logs.glob("*.log"):
            self.gate.remove(Output(path, _is_log))
        self.gate.remove(self._ignore_file)
        for path in self._own:
            self.gate.remove(path)
        for folder in (self.scratch_parent, self._logs, self._private):
            disk.remove_if_empty(folder)

    @property
    def _ignore_file(self) -> Output:
        return Output(self._private / ".gitignore", lambda path: files.read_text(path) == "*\n")

    def _record_path(self, step: str) -> Path:
        return self._records / f"{file_name(step)}.json"

    def _save_copies(self, content: bytes, copies: Sequence[Path]) -> None:
        for path in copies:
            gate = self.store.gate if path.is_relative_to(self.store.folder) else self.gate
            with suppress(OSError, Failure):  # Losing a cache only costs time.
                gate.write(path, content)


def record_name(step: str, profile: Profile) -> str:
    return step if profile is Profile.RELEASE else f"{step}@{profile.value}"


def _is_log(path: Path) -> bool:
    """Return whether a file is an opbuild log, judging by its suffix or its first line."""
    if path.name.endswith(_OTHER_LOG_SUFFIX):
        return True
    with path.open("rb") as stream:
        heading = _LOG_HEADING.match(stream.readline(1000))
    if not heading:
        return False
    kind = heading[1].decode()
    return path.name.replace("-", "_").startswith(kind.replace("-", "_"))
