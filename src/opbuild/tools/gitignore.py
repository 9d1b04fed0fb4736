"""Finding which of a project's files git ignores, even if the project is not in a checkout."""

import os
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
    """Return the paths that git ignores. Each must be under `root`, with no symlinked parent.

    A nested repository has its own rules, but is ignored entirely if the outer one ignores it.
    """

    @cache
    def top_of(folder: Path) -> Path:
        if folder == root:
            return _checkout_root(root, world)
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


def _checkout_root(root: Path, world: World) -> Path:
    """Return the root of the git checkout that contains the project, or `root` if none does."""
    for folder in (root, *root.parents):
        if world.exists(folder / ".git"):
            # Skip a checkout that ignores the whole project, such as one of a home folder.
            is_foreign = folder != root and _ignored_below(folder, [root], world)
            return root if is_foreign else folder
    return root


def _ignored_below(top: Path, paths: Collection[Path], world: World) -> set[Path]:
    if not world.which("git"):
        return _ignored_without_git(top, paths, world)
    with disk.scratch() as scratch:
        names = scratch / "names"
        # The "./" prefix stops git from reading a name as pathspec magic.
        disk.write(names, "".join(f"./{path.relative_to(top)}\0" for path in paths))
        found = _check_ignore(top / ".git", top, names)
        if found is None:  # There is no repository, so ask a temporary empty one.
            query(Command(["git", "init", "--quiet", "--template=", scratch], env=ENVIRONMENT))
            found = _check_ignore(scratch / ".git", top, names)
    if found is None:
        message = f"git could not list the ignored files in {top}, so no file there can be shipped."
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
    """Match paths against the ignore files as git would. Unlike git, include tracked files."""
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
            # A "!" pattern that matches a folder does not apply to the files in the folder.
            if match.include or (match.include is False and match.index != of_parent.index):
                return bool(match.include)
        return False

    return set(filter(is_ignored, paths))
