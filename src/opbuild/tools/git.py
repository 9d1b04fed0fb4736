"""The commit that a folder is a checkout of."""

import shutil
from pathlib import Path

from opbuild.engine.process import Command, Run


def head(folder: Path, run: Run) -> str | None:
    """None for an unpacked archive, a repository with no commit, or a machine with no git."""
    if not ((folder / ".git").exists() and shutil.which("git")):
        return None
    # Named outright, a repository is read even where another user owns it, as in a container.
    done = run(Command(["git", f"--git-dir={folder / '.git'}", "rev-parse", "--verify", "HEAD"]))
    return done.output.split()[-1] if done.ok else None
