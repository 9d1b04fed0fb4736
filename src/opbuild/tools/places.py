"""Paths on this machine: those that the config names, and opbuild's cache."""

import os
import tempfile
from pathlib import Path

from opbuild.config.memory import GIB, parse_size
from opbuild.engine.api import World
from opbuild.model import Code, Failure

_DEFAULT_LIMIT = 10 * GIB


def home_is_usable(world: World) -> bool:
    """Return whether $HOME is a folder in which caches can be written."""
    given = Path(world.variable("HOME") or "")
    if not given.is_absolute():
        return False
    cache = given / ".cache"
    if os.access(cache, os.F_OK):
        return os.access(cache, os.W_OK)
    return os.access(given, os.W_OK)


def home(world: World) -> Path:
    """Return $HOME, or a private temporary folder for an account that cannot write there."""
    if home_is_usable(world):
        return Path(world.variable("HOME") or "")
    folder = Path(tempfile.gettempdir(), f"opbuild-home-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        message = f"HOME is not writable, and others could write in {folder}."
        raise Failure.of(Code.TOOL_MISSING, message, "Set HOME or TMPDIR to a folder of your own.")
    return folder


def cache_dir(world: World) -> Path:
    """Return the cache folder that projects share."""
    if given := world.variable("OPBUILD_CACHE_DIR"):
        return Path(os.path.expanduser(given)).absolute()  # noqa: PTH111
    caches = world.variable("XDG_CACHE_HOME") or home(world) / ".cache"
    return Path(caches, "opbuild").absolute()


def downloads_dir(cache: Path) -> Path:
    """Return where downloaded tools are kept. It is outside the store, so none is evicted."""
    return cache / "downloads-1"


def cache_limit(world: World) -> int:
    """Return the most bytes that the store may hold."""
    text = world.variable("OPBUILD_CACHE_SIZE")
    if not text:
        return _DEFAULT_LIMIT
    size = parse_size(text)
    if size is None:
        message = f"OPBUILD_CACHE_SIZE cannot be {text!r}."
        raise Failure.of(Code.CONFIG_INVALID, message, 'Write a size, such as "10GB".')
    return size


def resolve_path(text: str, root: Path) -> Path:
    """Return a path from the config: relative to its folder, with a leading ~ expanded."""
    return Path(os.path.normpath(root / os.path.expanduser(text)))  # noqa: PTH111


def find_program(name: str, world: World) -> Path | None:
    """Find a program by its path, or on PATH. Links are kept: it may act on its own name."""
    if "/" in name:
        return world.which(resolve_path(name, world.root))
    return world.which(name)


def path_with(folder: Path, world: World) -> str:
    """Return PATH with a folder in front."""
    return os.pathsep.join([str(folder), world.variable("PATH") or os.defpath])
