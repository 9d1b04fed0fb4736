"""Locating things on this machine: the home folder, opbuild's cache, and configured paths."""

import os
import tempfile
from pathlib import Path

from opbuild.config.memory import GIB, parse_size
from opbuild.engine.api import World
from opbuild.model import Code, Failure

_DEFAULT_LIMIT = 10 * GIB


def home_is_usable(world: World) -> bool:
    """Return whether caches can be written under $HOME."""
    given = Path(world.variable("HOME") or "")
    if not given.is_absolute():
        return False
    cache = given / ".cache"
    if os.access(cache, os.F_OK):
        return os.access(cache, os.W_OK)
    return os.access(given, os.W_OK)


def home(world: World) -> Path:
    """Return $HOME, or a private temporary folder if $HOME is not writable."""
    if home_is_usable(world):
        return Path(world.variable("HOME") or "")
    folder = Path(tempfile.gettempdir(), f"opbuild-home-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        message = f"HOME is not writable, and other users can write to the fallback {folder}."
        raise Failure.of(Code.TOOL_MISSING, message, "Set HOME or TMPDIR to a folder that you own.")
    return folder


def cache_dir(world: World) -> Path:
    """Return opbuild's cache folder, which all projects share."""
    if given := world.variable("OPBUILD_CACHE_DIR"):
        return Path(os.path.expanduser(given)).absolute()  # noqa: PTH111
    caches = world.variable("XDG_CACHE_HOME") or home(world) / ".cache"
    return Path(caches, "opbuild").absolute()


def downloads_dir(cache: Path) -> Path:
    """Return the folder for downloaded tools. It is outside the store, so nothing is evicted."""
    return cache / "downloads-1"


def cache_limit(world: World) -> int:
    """Return the store's size limit in bytes."""
    text = world.variable("OPBUILD_CACHE_SIZE")
    if not text:
        return _DEFAULT_LIMIT
    size = parse_size(text)
    if size is None:
        message = f"OPBUILD_CACHE_SIZE is {text!r}, which is not a valid size."
        raise Failure.of(Code.CONFIG_INVALID, message, 'Set the variable to a size such as "10GB".')
    return size


def resolve_path(text: str, root: Path) -> Path:
    """Resolve a path from the config against `root`, and expand a leading ~."""
    return Path(os.path.normpath(root / os.path.expanduser(text)))  # noqa: PTH111


def find_program(name: str, world: World) -> Path | None:
    """Find a program by path or on PATH. Keep symlinks, since a program may check its own name."""
    if "/" in name:
        return world.which(resolve_path(name, world.root))
    return world.which(name)


def path_with(folder: Path, world: World) -> str:
    """Return the value of PATH with `folder` added at the front."""
    return os.pathsep.join([str(folder), world.variable("PATH") or os.defpath])
