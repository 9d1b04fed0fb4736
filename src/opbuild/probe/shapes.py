"""Trying the shape functions of a library's ops.

The inputs are made up, so a shape function that crashes or hangs on them is not at fault. They
are tried in a forked process, and such an op is passed over.
"""

import faulthandler
import os
import signal
from typing import Any, List, Sequence, Tuple

from .capi import CApi, Inputs

SECONDS_PER_OP = 5
RANKS = range(5)
DT_FLOAT = 1

ShapePlan = Tuple[str, Inputs]
"""An op's name, and the inputs to build it from."""


def plan(op: Any) -> ShapePlan:
    """Return how to build an op, from its OpDef."""
    allowed_dtypes = {attr.name: attr.allowed_values.list.type for attr in op.attr}
    inputs = []
    for arg in op.input_arg:
        dtype = arg.type
        if not dtype:
            choices = allowed_dtypes[arg.type_attr or arg.type_list_attr] or [DT_FLOAT]
            dtype = choices[0]
        is_list = bool(arg.number_attr or arg.type_list_attr)
        inputs.append((dtype, is_list))
    return op.name, inputs


def shapeless_ops(api: CApi, plans: Sequence[ShapePlan]) -> List[str]:
    """Return the ops whose outputs have an unknown rank, whatever the rank of their inputs."""
    names = []
    while plans:
        verdicts = try_in_child(api, plans)
        for (name, _), verdict in zip(plans, verdicts):
            if verdict:
                names.append(name)
        # If the child stopped early, the first op without a verdict is the one that ended it.
        plans = plans[len(verdicts) + 1 :]
    return names


def try_in_child(api: CApi, plans: Sequence[ShapePlan]) -> bytes:
    """Return a byte for each op that a forked process got through: 1 if it is shapeless, or 0."""
    reader, writer = os.pipe()
    if os.fork() == 0:
        try:
            faulthandler.disable()
            for name, inputs in plans:
                signal.alarm(SECONDS_PER_OP)
                os.write(writer, bytes([is_shapeless(api, name, inputs)]))
            os.close(writer)
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as stream:
        return stream.read()


def is_shapeless(api: CApi, name: str, inputs: Inputs) -> bool:
    """Return whether an op can be built, and never has an output of known rank."""
    answers = [api.knows_output_rank(name, inputs, rank) for rank in RANKS]
    return False in answers and True not in answers
