"""Finds the ops whose shape function gives no information, by running it on made-up inputs.

A crash or a hang on such inputs is not reported as a bug. So the shape functions run in a forked
process, and an op that crashes or hangs is skipped.
"""

from typing import Any, List, Sequence, Tuple

from . import forked
from .capi import CApi, Inputs

RANKS = range(5)
DT_FLOAT = 1

ShapePlan = Tuple[str, Inputs]
"""An op's name, and the inputs to build it from."""


def plan(op: Any) -> ShapePlan:
    """Choose a dtype for each input of an OpDef, so that the op can be added to a graph."""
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
    """Return the ops whose outputs have an unknown rank for every rank of input."""
    inputs = dict(plans)
    verdicts = forked.answers(lambda name: is_shapeless(api, name, inputs[name]), list(inputs))
    return [name for name, verdict in verdicts.items() if verdict]


def is_shapeless(api: CApi, name: str, inputs: Inputs) -> bool:
    """Return whether an op can be built, but the rank of its outputs is never inferred."""
    answers = [api.knows_output_rank(name, inputs, rank) for rank in RANKS]
    return False in answers and True not in answers
