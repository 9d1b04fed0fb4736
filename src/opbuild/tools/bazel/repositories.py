"""Finding the inputs of Bazel's external repositories, from the files in its output base.

`external/@NAME.marker` lists the variables and files that a repository rule read. A local
repository, an override and `ctx.symlink` all leave symlinks in `external/NAME`.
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

# Bazel's built-in repository, and the JDK, which no C++ action uses.
_SKIPPED_REPOSITORIES = ("bazel_tools", "local_jdk")
_WRITTEN_BY_BAZEL = {*WORKSPACE_FILES, *buildfile.NAMES}


@dataclass
class RepositoryInputs:
    variables: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    listings: list[Path] = field(default_factory=list)
    """Folders that a rule listed without reading the files."""
    sources: dict[Path, str] = field(default_factory=dict)
    """Each file or folder that is part of a repository, mapped to the repository's name."""
    has_modules: bool = False
    """Whether any repository came through MODULE.bazel."""
    has_generated: bool = False
    """Whether any repository was written by a rule, and is not just a symlink to a folder."""


def inputs(output_base: Path, workspace: Path, cache: Path, gate: Gate) -> RepositoryInputs:
    """Return the inputs of all external repositories.

    TensorFlow's repositories have hundreds of thousands of files. So the symlinks found in each
    repository are saved in the file `cache`, and reused until Bazel rewrites its marker file.
    """
    found = RepositoryInputs()
    known: dict[str, list[str]] = files.read_checked(cache) or {}
    current = {}
    for folder in sorted((output_base / "external").glob("[!@]*")):
        found.has_modules |= "~" in folder.name or "+" in folder.name
        if re.split("[~+]", folder.name)[-1] in _SKIPPED_REPOSITORIES:
            continue
        marker = folder.with_name(f"@{folder.name}.marker")
        _read_marker(marker, folder.name, workspace, found)
        if folder.is_symlink():
            targets = [str(folder.parent / folder.readlink())]
        elif marker.exists():
            found.has_generated = True
            version = f"{folder.name} {signature(marker.stat())}"
            if version not in known:
                known[version] = _outside_targets(folder, output_base)
            targets = current[version] = known[version]
        else:
            continue  # The repository rule failed.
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
    """Convert an absolute name or a workspace label to a path. None for an external label."""
    unprefixed = subject.lstrip("@")
    if unprefixed.startswith("//"):
        return workspace / local_path(unprefixed[2:].replace(":", "/", 1).lstrip("/"))
    if subject.startswith("/"):
        return local_path(subject)
    return None


def _outside_targets(repository: Path, output_base: Path) -> list[str]:
    """Return the targets of a repository's symlinks that are outside the output base."""
    targets = {target for target in _links(repository) if not target.startswith(f"{output_base}/")}
    # new_local_repository links every entry of a folder, so a new entry would be an input too.
    for parent in {os.path.dirname(target) for target in targets}:  # noqa: PTH120
        entries = {str(path) for path in Path(parent).glob("*")}
        if all(Path(entry).name in _WRITTEN_BY_BAZEL for entry in entries - targets):
            targets = (targets - entries) | {parent}
    return sorted(targets)


def _links(folder: str | Path) -> Iterator[str]:
    """Yield the target of each symlink under a folder."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                yield os.path.normpath(os.path.join(folder, os.readlink(entry)))  # noqa: PTH115, PTH118
            elif entry.is_dir():
                yield from _links(entry.path)
