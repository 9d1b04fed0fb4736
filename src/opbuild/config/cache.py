"""Where the shared cache is, and how large it may grow. These belong to the machine."""

import os
from pathlib import Path

from opbuild.config.document import invalid
from opbuild.config.memory import GIB, parse_size

_DEFAULT_LIMIT = 10 * GIB


def cache_dir() -> Path:
    if given := os.environ.get("OPBUILD_CACHE_DIR"):
        return Path(os.path.expanduser(given)).absolute()  # noqa: PTH111
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(base, "opbuild").absolute()


def cache_limit() -> int:
    text = os.environ.get("OPBUILD_CACHE_SIZE")
    size = parse_size(text) if text else _DEFAULT_LIMIT
    if size is None:
        raise invalid(f"OPBUILD_CACHE_SIZE cannot be {text!r}.", 'Write a size, such as "10GB".')
    return size
