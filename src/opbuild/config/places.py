"""The folders that belong to the machine and not to a project, and the cache's size."""

import os
import tempfile
from pathlib import Path

from opbuild.config.memory import GIB, parse_size
from opbuild.config.toml_file import invalid
from opbuild.model.errors import Failure
from opbuild.model.findings import Code

_DEFAULT_LIMIT = 10 * GIB


def home_is_usable() -> bool:
    given = Path(os.environ.get("HOME", ""))
    cache = given / ".cache"
    return given.is_absolute() and os.access(cache if os.access(cache, os.F_OK) else given, os.W_OK)


def home() -> Path:
    """$HOME, or a private temporary folder for an account that cannot write there."""
    if home_is_usable():
        return Path(os.environ["HOME"])
    folder = Path(tempfile.gettempdir(), f"opbuild-home-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if (status := folder.lstat()).st_uid != os.getuid() or status.st_mode & 0o022:
        message = f"HOME is not writable, and others could write in {folder}."
        raise Failure.of(Code.TOOL_MISSING, message, "Set HOME or TMPDIR to a folder of your own.")
    return folder


def cache_dir() -> Path:
    if given := os.environ.get("OPBUILD_CACHE_DIR"):
        return Path(os.path.expanduser(given)).absolute()  # noqa: PTH111
    return Path(os.environ.get("XDG_CACHE_HOME") or home() / ".cache", "opbuild").absolute()


def default_venv() -> str:
    return os.environ.get("OPBUILD_VENV") or ".opbuild/venv"


def cache_limit() -> int:
    text = os.environ.get("OPBUILD_CACHE_SIZE")
    size = parse_size(text) if text else _DEFAULT_LIMIT
    if size is None:
        raise invalid(f"OPBUILD_CACHE_SIZE cannot be {text!r}.", 'Write a size, such as "10GB".')
    return size
