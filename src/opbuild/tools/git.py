"""git: the commit of a checkout, and the commands that keep a clone at a commit with patches."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.engine.process import Command, Completed, Run
from opbuild.engine.runner import query
from opbuild.engine.world import World

# A hook that runs opbuild would pass these on, and they name another repository.
_ENVIRONMENT = {
    **dict.fromkeys(("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")),
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_REFLOG_ACTION": "opbuild",  # Else the reflog has the command line, with the address.
    "LC_ALL": "C",
}
_OBJECT_NAME = re.compile(r"^(?:[0-9a-f]{40}|[0-9a-f]{64})$", re.MULTILINE)
_EVERYTHING = ("+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*")


class GitError(Exception):
    """Raised with git's output, when a command fails."""


def head(folder: Path, world: World) -> str | None:
    """Return the commit; None for an unpacked archive, an empty repository, or without git."""
    if not (world.exists(folder / ".git") and world.which("git")):
        return None
    return Repository(folder, query).commit_of("HEAD")


@dataclass(frozen=True)
class Repository:
    folder: Path
    run: Run

    def create(self) -> None:
        self._checked("init", "--quiet")

    def commit_of(self, name: str) -> str | None:
        """Return the commit that a name stands for, if the repository has it."""
        done = self._git("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")
        if not done.ok:
            return None
        return _object_name(done.output)

    def fetch(self, url: str, ref: str) -> str | None:
        """Fetch a tag, a branch or a commit, and return its commit; None if the server has none.

        The address is kept nowhere in the repository, since it may hold a credential.
        """
        fetch = ("fetch", "--progress")
        if self._git(*fetch, "--no-tags", "--depth=1", "--", url, f"+{ref}:refs/wanted").ok:
            return self.commit_of("refs/wanted")
        # The server allows no shallow fetch, or gives out no commit by its name.
        deepen = ["--unshallow"] if (self.folder / ".git/shallow").exists() else []
        self._checked(*fetch, *deepen, "--", url, *_EVERYTHING)
        for name in (f"refs/tags/{ref}", f"refs/remotes/origin/{ref}"):
            if commit := self.commit_of(name):
                return commit
        if re.fullmatch(r"[0-9a-f]{7,}", ref):
            return self.commit_of(ref)
        return None

    def patched(self, tree: str, patch: Path, index: Path) -> str:
        """Return the tree that a patch makes of a tree or a commit. No checked-out file changes."""
        self._checked("read-tree", tree, index=index)
        self._checked("apply", "--cached", "--whitespace=nowarn", "--", str(patch), index=index)
        return _object_name(self._checked("write-tree", index=index))

    def switch(self, old_tree: str | None, new_tree: str, commit: str) -> None:
        """Check a tree out, keeping the user's edits. Raise, with nothing changed, if it cannot.

        HEAD becomes the commit, so what the tree has beyond that shows as staged.
        """
        if old_tree is None:
            self._checked("read-tree", "--reset", "-u", new_tree)
        else:
            self._stage_what_is_as_wanted(old_tree, new_tree)
            self._checked("read-tree", "-m", "-u", old_tree, new_tree)
        self._checked("update-ref", "--no-deref", "HEAD", commit)

    def edits(self, tree: str) -> list[str]:
        """Return the files that differ from a tree, and the new ones that git does not ignore."""
        changed = self._names("diff", tree)
        untracked = self._checked("ls-files", "-z", "--others", "--exclude-standard")
        return sorted(changed | set(filter(None, untracked.split("\0"))))

    def _stage_what_is_as_wanted(self, old_tree: str, new_tree: str) -> None:
        """Stage the files that already have their new content, which git would take for edits.

        That is so where the user has turned an edit into a patch, or a switch was cut short.
        """
        changing = self._names("diff", old_tree, new_tree)
        index = self.folder / ".git/wanted-index"
        self._checked("read-tree", new_tree, index=index)
        self._git("update-index", "-q", "--refresh", index=index)
        differing = self._names("diff-files", index=index)
        gone = self._names("diff", "--diff-filter=D", old_tree, new_tree)
        differing |= {name for name in gone if (self.folder / name).exists()}
        for name in sorted(changing - differing):
            self._checked("update-index", "--add", "--remove", "--", name)
        self._git("update-index", "-q", "--refresh")

    def _names(self, verb: str, *arguments: str, index: Path | None = None) -> set[str]:
        output = self._checked(verb, "-z", "--name-only", "--no-renames", *arguments, index=index)
        return set(filter(None, output.split("\0")))

    def _checked(self, *arguments: str, index: Path | None = None) -> str:
        done = self._git(*arguments, index=index)
        if not done.ok:
            raise GitError(done.output)
        return done.output

    def _git(self, *arguments: str, index: Path | None = None) -> Completed:
        command = _command(self.folder, arguments)
        if index:
            command = replace(command, env={**command.env, "GIT_INDEX_FILE": str(index)})
        return self.run(command)


def _command(folder: Path, arguments: Sequence[str]) -> Command:
    # Named outright, a repository is read even where another user owns it, as in a container.
    place = ["--git-dir=.git", "--work-tree=."]
    return Command(["git", *place, "-c", "core.autocrlf=false", *arguments], folder, _ENVIRONMENT)


def _object_name(output: str) -> str:
    return "".join(_OBJECT_NAME.findall(output)[-1:])
