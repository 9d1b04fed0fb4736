"""The digests of large folders, each remembered with the stamps of all that is in it.

Comparing those stamps takes a third of the time of a walk, and a run asks about an installed
TensorFlow several times.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from opbuild.engine import files, stamps
from opbuild.engine.digests import digest_of
from opbuild.engine.folders import Folder
from opbuild.engine.stat_cache import Snapshot

_FEWEST_FILES = 1000


class KnownFolder(TypedDict):
    digest: str
    walked_ns: int
    """When the walk began. Nothing in the folder had changed for a while by then."""
    stamps: stamps.Stamps


class FolderDigests:
    def __init__(self, home: Path | None = None) -> None:
        """`home` is the folder in which they are kept between runs."""
        self._home = home
        self._known: dict[str, KnownFolder | None] = {}
        self.unsaved: dict[Path, KnownFolder] = {}

    def recall(self, folder: Folder, top: Path) -> KnownFolder | None:
        """Return what is known of a folder, if nothing in it has changed since."""
        name = _file_name(folder, top)
        if self._home and name not in self._known:
            self._known[name] = files.read_checked(self._home / name)
        known = self._known.get(name)
        if known and stamps.are_unchanged(known["stamps"]):
            return known
        self._known[name] = None
        return None

    def remember(
        self,
        folder: Folder,
        top: Path,
        snapshot: Snapshot,
        walked: Sequence[stamps.PathGroup],
        walked_ns: int,
    ) -> None:
        """Remember the result of a walk, unless the folder is small or has only just changed."""
        if len(snapshot.digests) < _FEWEST_FILES:
            return
        stamped = stamps.take_if_settled([str(top)], walked, walked_ns)
        if not stamped:
            return
        known = KnownFolder(digest=snapshot.digest, walked_ns=walked_ns, stamps=stamped)
        name = _file_name(folder, top)
        self._known[name] = known
        if self._home:
            self.unsaved[self._home / name] = known


def _file_name(folder: Folder, top: Path) -> str:
    return f"folder-stamps-{digest_of([str(top), vars(folder) | {'label': ''}])}.json"
