"""Calls a function for each op in a forked process, because the call may crash or hang."""

import faulthandler
import json
import os
import signal
from typing import Any, Callable, Dict, Sequence

SECONDS_PER_OP = 5


def answers(question: Callable[[str], Any], ops: Sequence[str]) -> Dict[str, Any]:
    """Return the answer for each op. An op for which the process crashes or hangs is left out."""
    found: Dict[str, Any] = {}
    while ops:
        finished = ask_child(question, ops)
        found.update(zip(ops, finished))
        # If the child stopped early, the first op without an answer crashed or hung. Skip it.
        ops = ops[len(finished) + 1 :]
    return found


def ask_child(question: Callable[[str], Any], ops: Sequence[str]) -> Sequence[Any]:
    reader, writer = os.pipe()
    if os.fork() == 0:
        try:
            faulthandler.disable()
            for op in ops:
                signal.alarm(SECONDS_PER_OP)
                os.write(writer, json.dumps(question(op)).encode() + b"\n")
            os.close(writer)
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as lines:
        return [json.loads(line) for line in lines]
