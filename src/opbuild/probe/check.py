"""Calls a library's ops, and saves what is wrong with them."""

import sys
from typing import Any

from .registry import Save


def library(save: Save, **request: Any) -> None:
    """The arguments are those of `checking.library.CheckRequest`."""
    import tensorflow  # noqa: F401

    sys.dont_write_bytecode = True  # Neither among opbuild's files, nor among the user's.
    from .checking.library import CheckRequest, check

    save(check(CheckRequest(**request)))
