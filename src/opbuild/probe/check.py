"""Calls a library's ops, and saves the faults that it finds."""

import sys
from typing import Any

from .registry import Save


def library(save: Save, **request: Any) -> None:
    """Check the ops of one library. The arguments are those of `checking.library.CheckRequest`."""
    import tensorflow  # noqa: F401

    sys.dont_write_bytecode = True  # Leave no .pyc files in opbuild's or the user's folders.
    from .checking.library import CheckRequest, check

    save(check(CheckRequest(**request)))
