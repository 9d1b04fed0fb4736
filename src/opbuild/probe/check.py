"""Calls a library's ops, and saves the faults that it finds."""

import sys
from typing import Any

from . import Save


def library(save: Save, **request: Any) -> None:
    """Check the ops of one library. The arguments are the fields of a `CheckRequest`."""
    import tensorflow  # noqa: F401

    sys.dont_write_bytecode = True  # Leave no .pyc files in opbuild's or the user's folders.
    from .checker.library import check
    from .checker.protocol import CheckRequest

    save(check(CheckRequest(**request)))
