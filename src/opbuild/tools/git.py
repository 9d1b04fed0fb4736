"""The commit that a folder is a checkout of."""

from pathlib import Path

from opbuild.engine.process import Command
from opbuild.engine.runner import query
from opbuild.engine.world import World


def head(folder: Path, world: World) -> str | None:
    """Return the commit; None for an unpacked archive, an empty repository, or without git."""
    if not (world.exists(folder / ".git") and world.which("git")):
        return None
    # Named outright, a repository is read even where another user owns it, as in a container.
    done = query(Command(["git", f"--git-dir={folder / '.git'}", "rev-parse", "--verify", "HEAD"]))
    if not done.ok:
        return None
    return done.output.split()[-1]
