"""Which of a project's files git ignores, inside a checkout or outside one."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path

from pathspec import GitIgnoreSpec

from opbuild.engine import disk
from opbuild.engine.api import Command, World, query
from opbuild.model import Code, Failure
from opbuild.tools.git import ENVIRONMENT


def ignored(paths: Collection[Path], root: Path, world: World) -> set[Path]:
    """Return the paths that git ignores. They lie below `root`, and no folder of theirs is a link.

    A nested repository has its own rules, and is ignored whole if the outer one ignores it.
    """

    @cache
    def top_of(folder: Path) -> Path:
        if folder == root:
            return _outer_top(root, world)
        return folder if world.exists(folder / ".git") else top_of(folder.parent)

    asked: dict[Path, set[Path]] = defaultdict(set)
    for path in paths:
        while path != root and path.is_relative_to(root):
            top = top_of(path.parent)
            asked[top].add(path)
            path = top
    found: set[Path] = set()
    for top, names in asked.items():
        found |= _ignored_below(top, names, world)
    return {path for path in paths if path in found or not found.isdisjoint(path.parents)}


def _outer_top(root: Path, world: World) -> Path:
    """Return the top of the checkout that the project is part of, or else the project's folder."""
    for folder in (root, *root.parents):
        if world.exists(folder / ".git"):
            # A checkout that ignores the whole project, as a home folder's may, is not its own.
            is_foreign = folder != root and _ignored_below(folder, [root], world)
            return root if is_foreign else folder
    return root


def _ignored_below(top: Path, paths: Collection[Path], world: World) -> set[Path]:
    if not world.which("git"):
        return _ignored_without_git(top, paths, world)
    with disk.scratch(Path(tempfile.gettempdir())) as scratch:
        names = scratch / "names"
        # With "./" in front, no name is taken for a pathspec's magic.
        disk.write(names, "".join(f"./{path.relative_to(top)}\0" for path in paths))
        found = _check_ignore(top / ".git", top, names)
        if found is None:  # There is no repository, so an empty one is asked.
            query(Command(["git", "init", "--quiet", "--template=", scratch], env=ENVIRONMENT))
            found = _check_ignore(scratch / ".git", top, names)
    if found is None:
        message = f"git could not tell which files in {top} it ignores, so none can be shipped."
        raise Failure.of(Code.TOOL_MISSING, message, "Run `git check-ignore .` there to see why.")
    return found


def _check_ignore(git_dir: Path, top: Path, names: Path) -> set[Path] | None:
    argv = ["git", f"--git-dir={git_dir}", "--work-tree=.", "check-ignore", "--stdin", "-z"]
    with names.open("rb") as stream:
        done = query(Command(argv, top, ENVIRONMENT, stdin=stream.fileno(), with_stderr=False))
    if done.returncode not in (0, 1):
        return None
    return {top / name for name in done.output.split("\0") if name}


def _ignored_without_git(top: Path, paths: Iterable[Path], world: World) -> set[Path]:
    """Apply the ignore files by git's rules. A file that is tracked all the same counts too."""
    home = world.variable("XDG_CONFIG_HOME") or f"{world.variable('HOME')}/.config"
    general = [top / ".git/info/exclude", Path(home, "git/ignore")]

    @cache
    def rules(file: Path) -> GitIgnoreSpec:
        return GitIgnoreSpec.from_lines(world.text(file).splitlines())

    @cache
    def is_ignored(path: Path) -> bool:
        if path == top:
            return False
        if is_ignored(path.parent):
            return True
        ending = "/" if path.is_dir() and not os.path.islink(path) else ""  # noqa: PTH114
        folders = [folder for folder in path.parents if folder.is_relative_to(top)]
        nearest_first = [(folder / ".gitignore", folder) for folder in folders]
        for file, folder in (*nearest_first, *((file, top) for file in general)):
            match = rules(file).check_file(f"{path.relative_to(folder)}{ending}")
            of_parent = rules(file).check_file(f"{path.parent.relative_to(folder)}/")
            # A pattern that lets a folder back in says nothing of the files in the folder.
            if match.include or (match.include is False and match.index != of_parent.index):
                return bool(match.include)
        return False

    return set(filter(is_ignored, paths))
