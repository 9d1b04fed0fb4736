"""Running git: read a checkout's commit, and keep a clone at a given commit with patches."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from opbuild.engine.api import Command, Completed, Run, World, query

ENVIRONMENT = {
    # A git hook that runs opbuild sets these variables, and they name another repository.
    **dict.fromkeys(("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")),
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_REFLOG_ACTION": "opbuild",  # Otherwise the reflog records the command, with the URL.
    "LC_ALL": "C",
}
# With a fixed author and date, the same patches give the same commit hash on every machine.
_AUTHORSHIP = {
    "GIT_AUTHOR_NAME": "opbuild",
    "GIT_AUTHOR_EMAIL": "",
    "GIT_AUTHOR_DATE": "2000-01-01T00:00:00Z",
    "GIT_COMMITTER_NAME": "opbuild",
    "GIT_COMMITTER_EMAIL": "",
    "GIT_COMMITTER_DATE": "2000-01-01T00:00:00Z",
}
_HASH = re.compile(r"^(?:[0-9a-f]{40}|[0-9a-f]{64})$", re.MULTILINE)
_ALL_REFS = ("+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*")
_FILES_PER_COMMAND = 500


class GitError(Exception):
    """Raised when a git command fails. The message is git's output."""


class EditsInTheWayError(Exception):
    """Raised when a checkout would overwrite files that the user has changed or added."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(*names)
        self.names = names


def head(folder: Path, world: World) -> str | None:
    """Return the HEAD commit. None if there is no repository, no commit yet, or no git."""
    if not (world.exists(folder / ".git") and world.which("git")):
        return None
    return Repository(folder, query).commit_of("HEAD")


@dataclass(frozen=True)
class Repository:
    folder: Path
    run: Run

    def create(self, url: str) -> None:
        """Run `git init` with the server's hash algorithm (SHA-1 or SHA-256), not the default."""
        is_sha256 = re.search(r"^[0-9a-f]{64}\t", self._output("ls-remote", "--", url), re.M)
        self._output("init", "--quiet", env={"GIT_DEFAULT_HASH": "sha256" if is_sha256 else "sha1"})

    def commit_of(self, name: str) -> str | None:
        """Resolve a tag, branch or hash to a commit. None if the repository does not have it."""
        done = self._git(["rev-parse", "--verify", "--quiet", f"{name}^{{commit}}"])
        if not done.ok:
            return None
        return _last_hash(done.output)

    def fetch(self, url: str, ref: str) -> str | None:
        """Fetch a tag, branch or commit, and return its hash. None if the server lacks it.

        The URL is not stored in the repository, since it may contain a credential.
        """
        is_listed = "\t" in self._output("ls-remote", "--", url, ref)
        if not is_listed and not re.fullmatch(r"[0-9a-f]{7,}", ref):
            return None
        fetch = ["fetch", "--progress", "--no-tags"]
        wanted = ["--", url, f"+{ref}:refs/wanted"]
        if self._git([*fetch, "--depth=1", *wanted]).ok:
            return self.commit_of("refs/wanted")
        if is_listed:  # The server does not allow a shallow fetch.
            self._output(*fetch, *wanted)
            return self.commit_of("refs/wanted")
        # The server refuses to fetch a commit by hash, or the hash is abbreviated.
        if (self.folder / ".git/shallow").exists():
            fetch.append("--unshallow")
        self._output(*fetch, "--", url, *_ALL_REFS)
        return self.commit_of(ref)

    def commit_patch(self, parent: str, patch: Path, index: Path) -> str:
        """Apply a patch to `parent` and return the new commit. The working tree is unchanged."""
        env = {"GIT_INDEX_FILE": str(index)}
        self._output("read-tree", parent, env=env)
        self._output("apply", "--cached", "--whitespace=nowarn", "--", str(patch), env=env)
        tree = _last_hash(self._output("write-tree", env=env))
        commit = ("commit-tree", "--no-gpg-sign", "-p", parent, "-m", "Apply a patch", tree)
        return _last_hash(self._output(*commit, env=_AUTHORSHIP))

    def switch(self, old: str | None, new: str, index: Path) -> None:
        """Move the checkout from commit `old` to commit `new`, and keep the user's edits."""
        old = old or _last_hash(self._output("mktree"))  # With no input, the empty tree.
        changing = self._changes(old, new)
        added = self._changes("--diff-filter=A", old, new)
        # Some files may match `new` already: an edit became a patch, or a checkout was interrupted.
        up_to_date = changing - self._differing(new, index)
        removed = self._changes("--diff-filter=D", old, new)
        up_to_date -= {name for name in removed if os.path.lexists(self.folder / name)}
        edited = self._changes(old) | self._changes("--cached", old)
        # Count ignored files too, because git would overwrite or delete them without asking.
        unknown = self._names(["ls-files", "-z", "--others"]) | (edited - changing)
        if in_the_way := ((changing & edited) | _colliding(unknown, added)) - up_to_date:
            raise EditsInTheWayError(sorted(in_the_way))

        names = sorted(up_to_date)
        for start in range(0, len(names), _FILES_PER_COMMAND):
            some = names[start : start + _FILES_PER_COMMAND]
            self._output("update-index", "--add", "--remove", "--", *some)
        self._git(["update-index", "-q", "--refresh"])
        self._output("read-tree", "-m", "-u", old, new)
        self._output("update-ref", "--no-deref", "HEAD", new)

    def edits(self, commit: str) -> list[str]:
        """Return the files that differ from a commit, plus untracked files that aren't ignored."""
        untracked = self._names(["ls-files", "-z", "--others", "--exclude-standard"])
        return sorted(self._changes(commit) | untracked)

    def _differing(self, commit: str, index: Path) -> set[str]:
        """Return the commit's files that are missing or different on disk, tracked or not."""
        env = {"GIT_INDEX_FILE": str(index)}
        self._output("read-tree", commit, env=env)
        self._git(["update-index", "-q", "--refresh"], env)
        return self._names(["diff-files", "-z", "--name-only"], env)

    def _changes(self, *arguments: str) -> set[str]:
        return self._names(["diff", "-z", "--name-only", "--no-renames", *arguments, "--"])

    def _names(self, arguments: Sequence[str], env: Mapping[str, str] | None = None) -> set[str]:
        done = self._git(arguments, env, with_stderr=False)
        if not done.ok:
            raise GitError(self._git(arguments, env).output)
        return set(filter(None, done.output.split("\0")))

    def _output(self, *arguments: str, env: Mapping[str, str] | None = None) -> str:
        done = self._git(arguments, env)
        if not done.ok:
            raise GitError(done.output)
        return done.output

    def _git(
        self,
        arguments: Sequence[str],
        env: Mapping[str, str] | None = None,
        *,
        with_stderr: bool = True,
    ) -> Completed:
        # With --git-dir, git accepts a repository that another user owns, as in a container.
        argv = ["git", "--git-dir=.git", "--work-tree=.", "-c", "core.autocrlf=false", *arguments]
        variables = {**ENVIRONMENT, **(env or {})}
        return self.run(Command(argv, self.folder, variables, with_stderr=with_stderr))


def _colliding(present: Iterable[str], added: set[str]) -> set[str]:
    """Return the files in `present` that block the path of a file in `added` or its folders."""

    def with_folders(name: str) -> set[str]:
        path = PurePosixPath(name)
        return {str(path), *map(str, path.parents[:-1])}

    needed = set().union(*map(with_folders, added))
    found = set()
    for name in present:
        is_blocking = name.rstrip("/") in needed  # A nested repository ends in a slash.
        if is_blocking or not added.isdisjoint(with_folders(name)):
            found.add(name)
    return found


def _last_hash(output: str) -> str:
    return "".join(_HASH.findall(output)[-1:])
