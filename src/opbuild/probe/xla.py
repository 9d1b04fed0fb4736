"""Asks the XLA bridge what it can do for each op of a loaded library."""

import ctypes
from typing import Sequence

from . import Facts, forked

BECAUSE = " cannot run under XLA, because "
"""The words before the reason, in the bridge's message for an unsupported op."""


def examine(bridge: str, ops: Sequence[str]) -> Facts:
    """Return the `xla_` fields of `model.facts.Load`."""
    try:
        examine_op = ctypes.CDLL(bridge).OpbuildExamineForXla
    except OSError as error:
        return {"xla_error": str(error)}
    examine_op.restype = ctypes.c_char_p
    verdicts = forked.answers(lambda op: examine_op(op.encode()).decode(), ops)
    constants, obstacles = {}, {}
    for op in ops:
        names, is_unsupported, reason = verdicts.get(op, "").partition(BECAUSE)
        constants[op] = "" if is_unsupported else names
        if is_unsupported:
            obstacles[op] = reason
    return {"xla_constants": constants, "xla_obstacles": obstacles}
