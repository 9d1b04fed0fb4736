"""Finds the project file that each file in a build backend's wheel or sdist was copied from."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, takewhile
from pathlib import Path

from opbuild.project.layout import Layout
from opbuild.project.packaging import description_text
from opbuild.project.shipping_rule import Reason, ShippingRule, holds_credential
from opbuild.tools.places import resolve_path
from opbuild.tools.python.venv import ENVIRONMENT_MARKERS

Origins = dict[str, list[Path]]
"""Maps a path in the archive to the files it may be a copy of. Generated files have no entry."""


def find_origins(folder: Path, members: Iterable[str], layout: Layout, started_ns: int) -> Origins:
    """Match the members unpacked in `folder` to project files with equal content.

    The longest common path suffix wins. A file that the backend wrote after `started_ns`, such as
    _version.py, counts as generated and is not matched.
    """
    files, folder_links = _index(layout)

    def candidates(member: Path) -> Iterator[Path]:
        yield from files[member.name]
        for position, part in enumerate(member.parts[:-1], 1):
            yield from (link.joinpath(*member.parts[position:]) for link in folder_links[part])

    origins = {}
    for name in members:
        by_suffix_length = defaultdict(list)
        for path in candidates(Path(name)):
            by_suffix_length[_common_suffix_length(path, Path(name))].append(path)
        for length in sorted(by_suffix_length, reverse=True):
            same = [path for path in by_suffix_length[length] if _same_content(path, folder / name)]
            if same:
                if not any(was_written_since(started_ns, path) for path in same):
                    depth = min(len(path.parts) for path in same)  # A deeper file is a copy.
                    origins[name] = [path for path in same if len(path.parts) == depth]
                break
    return origins


def refusals(
    folder: Path, members: Iterable[str], origins: Origins, rule: ShippingRule
) -> dict[str, tuple[Path, Reason]]:
    """Map each member that must not be shipped to the file that it came from, and the reason."""
    reasons = rule.left_out({path for paths in origins.values() for path in paths})
    refused = {}
    for name in members:
        paths = origins.get(name)
        if paths and all(path in reasons for path in paths):
            refused[name] = (paths[0], reasons[paths[0]])
        elif not paths and holds_credential(folder / name):
            refused[name] = (rule.layout.root / name, Reason.CREDENTIAL)
    return refused


def was_written_since(moment_ns: int, path: Path) -> bool:
    """Return whether a file was written after `moment_ns`. A future mtime does not count."""
    status = path.stat()
    return moment_ns < status.st_mtime_ns <= status.st_ctime_ns


def _common_suffix_length(first: Path, second: Path) -> int:
    """Return how many components at the end of two paths are equal."""
    pairs = zip(reversed(first.parts), reversed(second.parts), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _same_content(path: Path, member: Path) -> bool:
    return path.is_file() and filecmp.cmp(path, member, shallow=False)


def _index(layout: Layout) -> tuple[dict[str, list[Path]], dict[str, list[Path]]]:
    """Return the files that a backend may pack, and the symlinks to folders, by base name."""
    files, folder_links = defaultdict(list), defaultdict(list)
    skipped = {layout.state_dir, *layout.root.glob("build/lib*")}  # setuptools keeps copies there.
    tops = [layout.root, *_outside_folders(layout.root)]
    for top, subfolders, names in chain.from_iterable(map(os.walk, tops)):
        folder = Path(top)
        entries = [*names, *subfolders]
        is_environment = folder != layout.root and not ENVIRONMENT_MARKERS.isdisjoint(entries)
        if folder in skipped or folder.name == ".git" or is_environment:
            subfolders.clear()
            continue
        for name in names:
            files[name].append(folder / name)
        for name in subfolders:
            if (folder / name).is_symlink():
                folder_links[name].append(folder / name)
    return files, folder_links


def _outside_folders(root: Path) -> set[Path]:
    """Return the folders outside the project that its packaging refers to, like "../python"."""
    text = description_text(root)
    paths = {resolve_path(name, root) for name in re.findall(r"\.\./[\w./-]*\w", text)}
    return {path for path in paths if path.is_dir() and not path.is_relative_to(root)}
