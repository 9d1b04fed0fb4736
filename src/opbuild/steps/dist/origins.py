"""Finding the project's file behind each member of a wheel that a build backend has made."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from opbuild.project.layout import Layout
from opbuild.tools.python.unpacked_wheel import UnpackedWheel

Origins = dict[str, list[Path]]
"""By a member's name: the files that it may be a copy of. A member that was built has none."""

_NOT_THE_PROJECTS = ("pyvenv.cfg", "conda-meta")


def find(wheel: UnpackedWheel, layout: Layout, started_ns: int) -> Origins:
    """Match members to files by content, and then by the longest common end of their paths.

    A file that the backend has written since `started_ns`, such as a _version.py, is built.
    """
    files, folder_links = _index(layout)

    def candidates(member: Path) -> Iterator[Path]:
        yield from files[member.name]
        for position, part in enumerate(member.parts[:-1], 1):
            yield from (link.joinpath(*member.parts[position:]) for link in folder_links[part])

    origins = {}
    for name in wheel.members():
        by_likeness = defaultdict(list)
        for path in candidates(Path(name)):
            pairs = zip(reversed(path.parts), reversed(Path(name).parts), strict=False)
            by_likeness[len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))].append(path)
        for likeness in sorted(by_likeness, reverse=True):
            if same := [path for path in by_likeness[likeness] if _same(path, wheel.folder / name)]:
                if not any(was_written_since(started_ns, path) for path in same):
                    origins[name] = same
                break
    return origins


def was_written_since(moment_ns: int, path: Path) -> bool:
    """Return whether a file's content is newer than a moment. A date in the future is not."""
    status = path.stat()
    return moment_ns < status.st_mtime_ns <= status.st_ctime_ns


def _same(path: Path, member: Path) -> bool:
    return path.is_file() and filecmp.cmp(path, member, shallow=False)


def _index(layout: Layout) -> tuple[dict[str, list[Path]], dict[str, list[Path]]]:
    """Return the project's files and its links to folders, each by its own name."""
    files, folder_links = defaultdict(list), defaultdict(list)
    for top, subfolders, names in os.walk(layout.root):
        folder = Path(top)
        is_environment = any(marker in (*names, *subfolders) for marker in _NOT_THE_PROJECTS)
        if (
            folder == layout.state_dir
            or folder.name == ".git"
            or (is_environment and folder != layout.root)
        ):
            subfolders.clear()
            continue
        for name in names:
            files[name].append(folder / name)
        for name in subfolders:
            if (folder / name).is_symlink():
                folder_links[name].append(folder / name)
    return files, folder_links
