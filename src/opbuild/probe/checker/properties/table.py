"""Every property that `check` tests. The properties of one scenario are tested in this order."""

from ..inputs.trials import Role
from . import (
    agreement,
    arguments,
    concurrency,
    equivalence,
    gradient,
    leaks,
    memory,
    returning,
    shapes,
)
from .entry import UNSTEADY, Property

EXAMPLE = frozenset({Role.EXAMPLE})
TYPICAL = frozenset({Role.TYPICAL})
SETTINGS = TYPICAL | {Role.SETTING}
ORDINARY = TYPICAL | {Role.ORDINARY}
MAGNIFIED = ORDINARY | {Role.MAGNIFIED}
ACCEPTED = MAGNIFIED | {Role.EXAMPLE, Role.LARGE, Role.EDGE}
LONGEST = frozenset({Role.LONGEST})
BUSIEST = frozenset({Role.BUSIEST})
_RACE_TRIES = 10

# fmt: off
TABLE = (
    # Why a call fails.
    Property("edges", returning.accepts_example, EXAMPLE, is_essential=False, can_shrink=False,
             shared_cause="example"),
    Property("edges", returning.can_be_constructed, frozenset({Role.UNCALLABLE}),
             arguments=arguments.with_attribute_names, is_essential=False, can_shrink=False),
    Property("edges", returning.returns_in_graph, frozenset({Role.THROWS}),
             frozenset({Role.THROWS}), is_essential=False),
    Property("edges", returning.sizes_do_not_overflow, frozenset({Role.OVERFLOWS}),
             is_essential=False, can_shrink=False),
    Property("edges", returning.shape_function_returns, frozenset({Role.ODD}), is_essential=False),

    # Memory.
    Property("outputs", memory.outputs_are_set, ACCEPTED, ACCEPTED, arguments.has_outputs,
             is_essential=False, is_a_precondition=True),
    Property("inputs", memory.inputs_are_kept, ACCEPTED, ACCEPTED, arguments.has_inputs,
             is_a_precondition=True),
    Property("inputs", memory.reads_stay_inside_inputs, ACCEPTED, ACCEPTED,
             arguments.computes_on_the_cpu, is_essential=False, shared_cause=UNSTEADY,
             is_a_precondition=True),
    Property("outputs", memory.outputs_are_written, ACCEPTED, ACCEPTED, arguments.has_data_outputs,
             is_a_precondition=True),

    # The shape function.
    Property("shapes", shapes.shape_function_accepts, EXAMPLE, is_essential=False),
    Property("shapes", shapes.shape_function_accepts, frozenset({Role.KERNEL_ONLY}),
             arguments=arguments.only_for_ranks, is_essential=False),
    Property("shapes", shapes.shapes_match, ORDINARY | EXAMPLE | {Role.EDGE}, TYPICAL,
             arguments.has_outputs),
    Property("shapes", shapes.shapes_match_for_unknown_sizes, SETTINGS, TYPICAL,
             arguments.has_outputs, is_essential=False),
    Property("shapes", shapes.shape_function_accepts_unknown_batch, SETTINGS,
             arguments=arguments.with_batch, is_essential=False),

    # The same kernel, run in two ways.
    Property("repeats", agreement.repeats_agree, ORDINARY, TYPICAL, arguments.has_data_outputs,
             arguments.if_stateless, shared_cause=UNSTEADY),
    Property("graph", agreement.graph_agrees, ORDINARY, TYPICAL, arguments.has_data_outputs,
             arguments.if_stateless, shared_cause=UNSTEADY),
    Property("repeats", agreement.other_call_leaves_no_trace, TYPICAL,
             applies=arguments.has_data_outputs, arguments=arguments.with_another_call,
             is_essential=False, shared_cause=UNSTEADY, can_shrink=False),
    Property("threads", agreement.threads_agree, LONGEST, LONGEST, arguments.computes_on_the_cpu,
             arguments.if_stateless, shared_cause=UNSTEADY, can_shrink=False, tries=_RACE_TRIES),
    Property("handles", agreement.second_handle_leaves_first_alone, TYPICAL | {Role.OTHER_MAKER},
             applies=arguments.takes_a_resource, arguments=arguments.with_a_second_handle,
             compares=True, can_shrink=False),

    # Concurrent callers.
    Property("concurrency", concurrency.one_kernel_agrees, BUSIEST, BUSIEST, arguments.has_inputs,
             arguments.with_siblings, compares=True, can_shrink=False, tries=_RACE_TRIES),
    Property("concurrency", concurrency.two_kernels_agree, BUSIEST, applies=arguments.has_inputs,
             arguments=arguments.with_siblings, is_essential=False, compares=True,
             can_shrink=False, tries=_RACE_TRIES),
    Property("concurrency", concurrency.first_calls_agree, BUSIEST, applies=arguments.has_inputs,
             arguments=arguments.with_siblings_of_other_sizes, is_essential=False, compares=True,
             can_shrink=False, tries=_RACE_TRIES),
    Property("concurrency", concurrency.no_update_is_lost, BUSIEST, applies=arguments.is_stateful,
             is_essential=False, compares=True, can_shrink=False, tries=_RACE_TRIES),

    # Two implementations of the same function.
    Property("values", equivalence.values_match, ACCEPTED, ACCEPTED, arguments.has_data_outputs,
             arguments.with_reference, compares=True),
    Property("types", equivalence.types_agree, MAGNIFIED, MAGNIFIED,
             arguments.has_another_float_type, arguments.in_both_types, compares=True),
    Property("types", equivalence.long_sums_agree, LONGEST, LONGEST, arguments.has_a_half_type,
             arguments.in_both_types_with_typical, is_essential=False, compares=True,
             can_shrink=False),
    Property("devices", equivalence.devices_agree, ACCEPTED, ACCEPTED,
             arguments.is_on_another_device, compares=True),
    Property("xla", equivalence.xla_agrees, ORDINARY, TYPICAL, arguments.has_an_xla_kernel,
             compares=True),

    # The gradient.
    Property("gradient", gradient.gradient_does_not_raise, TYPICAL, TYPICAL,
             arguments.is_differentiable, compares=True),
    Property("gradient", gradient.gradient_matches_differences, ORDINARY, TYPICAL,
             arguments.is_precisely_differentiable, arguments.with_statefulness, compares=True),
    Property("gradient", gradient.gradient_works_in_graph, SETTINGS, TYPICAL,
             arguments.is_differentiable, arguments.with_batch, compares=True),
    Property("gradient", gradient.gradient_types_agree, TYPICAL, TYPICAL, arguments.has_a_half_type,
             arguments.in_both_types, compares=True),
    Property("gradient", gradient.gradient_is_reduced, frozenset({Role.EDGE}),
             applies=arguments.is_differentiable, is_essential=False, compares=True),

    # Repeated calls.
    Property("leaks", leaks.does_not_leak, SETTINGS, TYPICAL, arguments=arguments.for_leaks,
             can_shrink=False),
)
# fmt: on
