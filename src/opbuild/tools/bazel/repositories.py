"""What Bazel's external repositories were made from, by the traces in its output base.

`external/@NAME.marker` lists the variables and files that a repository's rule read. A local
repository, an override and `ctx.symlink` all leave links in `external/NAME`.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.api import Gate
from opbuild.engine.stat_cache import signature
from opbuild.tools.bazel import buildfile
from opbuild.tools.bazel.client import WORKSPACE_FILES
from opbuild.tools.bazel.events import local_path

# Those that come with Bazel, and the JDK, which no C++ action uses.
_BAZELS_OWN = ("bazel_tools", "local_jdk")
_WRITTEN_BY_BAZEL = {*WORKSPACE_FILES, *buildfile.NAMES}


@dataclass
class RepositoryInputs:
    variables: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    listings: list[Path] = field(default_factory=list)
    """Folders in which only the names were read."""
    sources: dict[Path, str] = field(default_factory=dict)
    """The files and folders that repositories are made of, each with a repository's name."""
    has_modules: bool = False
    """Whether any repository came through MODULE.bazel."""
    has_generated: bool = False
    """Whether a rule has written any repository, as against linking to one."""


def inputs(output_base: Path, workspace: Path, cache: Path, gate: Gate) -> RepositoryInputs:
    """Read the traces of all repositories.

    TensorFlow's hold hundreds of thousands of files. So the links in each are kept in the file
    `cache`, until its marker is written again.
    """
    found = RepositoryInputs()
    known: dict[str, list[str]] = files.read_checked(cache) or {}
    current = {}
    for folder in sorted((output_base / "external").glob("[!@]*")):
        found.has_modules |= "~" in folder.name or "+" in folder.name
        if re.split("[~+]", folder.name)[-1] in _BAZELS_OWN:
            continue
        marker = folder.with_name(f"@{folder.name}.marker")
        _read_marker(marker, folder.name, workspace, found)
        if folder.is_symlink():
            targets = [str(folder.parent / folder.readlink())]
        elif marker.exists():
            found.has_generated = True
            version = f"{folder.name} {signature(marker.stat())}"
            if version not in known:
                known[version] = _links_out(folder, output_base)
            targets = current[version] = known[version]
        else:
            continue  # Its rule failed.
        found.sources.update(dict.fromkeys(map(Path, targets), folder.name))
    gate.write(cache, files.checked(current))
    return found


def _read_marker(marker: Path, repository: str, workspace: Path, found: RepositoryInputs) -> None:
    for line in files.read_text(marker).splitlines()[1:]:
        kind, _, escaped = line.partition(" ")[0].partition(":")
        subject = escaped.replace("\\s", " ").replace("\\\\", "\\")
        path = _path_of(subject, workspace)
        if kind == "ENV":
            found.variables.append(subject)
        elif kind == "FILE" and path:
            found.files.append(path)
        elif kind == "DIRENTS" and path:
            found.listings.append(path)
        elif kind == "DIRTREE" and path:
            found.sources[path] = repository


def _path_of(subject: str, workspace: Path) -> Path | None:
    """Return the path for an absolute name or a label of the workspace; None for another label."""
    unprefixed = subject.lstrip("@")
    if unprefixed.startswith("//"):
        return workspace / local_path(unprefixed[2:].replace(":", "/", 1).lstrip("/"))
    if subject.startswith("/"):
        return local_path(subject)
    return None


def _links_out(repository: Path, output_base: Path) -> list[str]:
    """Return what a repository links to outside the output base."""
    targets = {target for target in _links(repository) if not target.startswith(f"{output_base}/")}
    # new_local_repository links to each entry of a folder, and so would to a new entry.
    for parent in {os.path.dirname(target) for target in targets}:  # noqa: PTH120
        entries = {str(path) for path in Path(parent).glob("*")}
        if all(Path(entry).name in _WRITTEN_BY_BAZEL for entry in entries - targets):
            targets = (targets - entries) | {parent}
    return sorted(targets)


def _links(folder: str | Path) -> Iterator[str]:
    """Yield the target of each link below a folder."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                yield os.path.normpath(os.path.join(folder, os.readlink(entry)))  # noqa: PTH115, PTH118
            elif entry.is_dir():
                yield from _links(entry.path)
