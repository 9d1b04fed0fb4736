"""Times a library's ops, and saves the results."""

import sys
from typing import Any, Dict

from . import Save


def library(save: Save, calls: Dict[str, Any], **request: Any) -> None:
    """Time the ops of one library. The arguments are the fields of a `BenchRequest`."""
    import tensorflow  # noqa: F401

    sys.dont_write_bytecode = True  # Leave no .pyc files in opbuild's or the user's folders.
    from .checker.protocol import BenchRequest, CheckRequest
    from .timing.library import bench

    save(bench(BenchRequest(CheckRequest(**calls), **request)))
