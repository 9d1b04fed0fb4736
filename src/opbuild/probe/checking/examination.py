"""Checks one op: decides which calls to make, and which checks to run on each call."""

import re
from typing import Dict, List, Optional, Sequence, Set

from . import edges, gradient, properties, sizes
from .calls import Call
from .edges import Edge
from .evidence import Evidence, Property
from .execution import CallResult
from .faults import UNSTEADY, Fault
from .search import MOST_TRIALS, CallSearch
from .signature import Variant
from .sizes import AxisGroup
from .subject import Crash, Subject

_TRIALS_FOR_ANOTHER_TYPE = 200
_TRIALS_WITHOUT_SHAPE_FUNCTION = 100
_MOST_CRASHES = 8
_TRIES_FOR_STATEFUL_OPS = 16
_GROUPS_TO_GROW_FULLY = 2
# If a call is this fast, the call with the next larger value must not time out.
_QUICK_SECONDS = 0.001
_PATIENCE_SECONDS = 0.5
_SECONDS_TO_GROW_FURTHER = 0.01
_OUT_OF_MEMORY = re.compile("bad_alloc|out-of-memory|out of memory")
# An eager call turns a C++ exception into one of these. In a graph, it kills the process.
_CXX_EXCEPTIONS = ("RuntimeError", "IndexError", "ValueError", "OverflowError", "MemoryError")
_DEFINITION_MISMATCH = re.compile("No attr named|AttrValue had value with type|Signature mismatch")


class Examination:
    def __init__(self, subject: Subject, sees_unwritten_memory: bool) -> None:
        self.evidence = Evidence(subject)
        self.checked: Set[str] = set()
        """The names of the checks that ran."""
        self.unchecked: Dict[str, str] = {}
        """Maps each variant for which no valid call was found to the last error message."""
        self._subject = subject
        self._signature = subject.signature
        self._sees_unwritten_memory = sees_unwritten_memory
        self._crashes = 0
        self._has_no_gradient = False

    def run(self, variants: Sequence[Variant], examples: Sequence[Call]) -> None:
        valid_examples = [self._check_example(call) for call in examples]
        valid = next(filter(None, valid_examples), None)
        groups: Optional[List[AxisGroup]] = None
        for variant in variants:
            call = self._find(variant, valid)
            if not call:
                continue
            is_first = groups is None
            if groups is None or valid is None or call.axes != valid.axes:
                call, groups = sizes.spread(call, self._accepts)
            if is_first:
                valid = call
            self._check_variant(call, groups, is_first)

    def _check_example(self, call: Call) -> Optional[Call]:
        """Check one of the user's examples. If the op accepts it, return a small version of it."""
        example = Edge(call, "an example")
        result = self._eager(example)
        if not result:
            return None
        if result.error:
            self.evidence.add_as_it_is(Fault("example-raises", call, got=result.error))
            return None
        self.evidence.examine(_shape_function_accepts, *example)
        small = sizes.compacted(call, self._accepts)
        if small is not call:
            self._check_edge(example, with_shapes=True)
        self._check_fully(Edge(small, example.label), needs_gradient=True)
        return small

    def _find(self, variant: Variant, valid: Optional[Call]) -> Optional[Call]:
        """Search for a valid call of a variant, starting from another variant's `valid` call."""
        if self.evidence.has("timeout", "not-constructed") and not valid:
            return None
        search = CallSearch(self._subject, self.evidence.add_crash)
        trials = _TRIALS_FOR_ANOTHER_TYPE if valid or self.unchecked else MOST_TRIALS
        start = self._signature.first_call(variant)
        if valid:
            start = self._signature.converted(valid, variant)
        found = search.find(start, trials)
        if found.call:
            return found.call
        if not self._cannot_be_constructed(start) and not valid and search.kernel_has_refused:
            call = search.find(found.furthest, _TRIALS_WITHOUT_SHAPE_FUNCTION, False).call
            if call and not self.evidence.examine(_shape_function_accepts_ranks, call):
                return call
        self.unchecked[str(variant)] = found.error
        return None

    def _cannot_be_constructed(self, call: Call) -> bool:
        """Report a failing kernel constructor, unless different attributes might make it work."""
        try:
            result = self._subject.construct_kernel(call)
        except Crash:  # The search has reported it.
            return False
        if not result.error or result.error_type in ("ValueError", "TypeError"):
            return False
        defaults = self._signature.defaults()
        might_be_satisfied = any(
            name in result.error or attribute.type == "string" or name not in defaults
            for name, attribute in self._signature.attributes.items()
        )
        if might_be_satisfied and not _DEFINITION_MISMATCH.search(result.error):
            return False
        self.evidence.add_as_it_is(Fault("not-constructed", call, got=result.error))
        return True

    def _check_variant(self, call: Call, groups: Sequence[AxisGroup], is_first: bool) -> None:
        self._check_fully(Edge(call, ""), needs_gradient=True)
        self._examine("shapes", properties.shapes_of_unknown_sizes, Edge(call, ""))
        if call.device != "CPU" and self._is_repeatable:
            on_cpu = self._eager(Edge(call._replace(device="CPU"), ""))
            if on_cpu and not on_cpu.error:
                self._examine("devices", properties.devices_agree, Edge(call, ""))
        for edge in edges.ordinary(call, self._signature):
            if is_first and self._accepts(edge.call):
                self._check_fully(edge)
            elif not is_first:
                self._check_edge(edge, with_shapes=False)
        for number, ladder in enumerate(edges.ladders_of_sizes(call, groups)):
            if is_first and number < _GROUPS_TO_GROW_FULLY:
                self._grow(ladder)
            elif is_first or number == 0:
                self._grow(ladder[:2])
        if is_first and self._is_repeatable:  # The cached kernel may keep state from those calls.
            self._examine("graph", properties.graph_agrees, Edge(call, ""))
        self._check_edges(call, groups, is_first)

    def _check_edges(self, call: Call, groups: Sequence[AxisGroup], is_first: bool) -> None:
        self.checked.add("edges")
        for edge in (*edges.of_shapes(call, groups), *edges.of_values(call, self._signature)):
            self._check_edge(edge, with_shapes=is_first)
        for ladder in edges.ladders_of_values(call, self._signature):
            self._try_growing_values(ladder)

    def _check_fully(self, edge: Edge, needs_gradient: bool = False) -> None:
        """Run every check on a call. The gradient may raise an error unless `needs_gradient`."""
        if not self._check_memory(edge):
            return
        self._examine("shapes", properties.shapes, edge)
        if self._is_repeatable:
            self._examine("repeats", properties.repeats_agree, edge)
        if self._is_repeatable:
            self._examine("graph", properties.graph_agrees, edge)
        if UNSTEADY not in self.evidence.cases and self._has_gradient(edge.call):
            if needs_gradient:
                self._examine("gradient", gradient.does_not_raise, edge)
            self._examine("gradient", gradient.matches_differences, edge)

    def _has_gradient(self, call: Call) -> bool:
        """Return whether the op has a gradient to check, and gives the same result every time."""
        if self._has_no_gradient:
            return False
        try:
            pairs = gradient.pairs(self._subject, call)
            if not pairs:
                return False
            self._has_no_gradient = not gradient.is_registered(self._subject, call, pairs[0])
            return not self._has_no_gradient and _is_steady(self._subject, call)
        except Crash as crash:
            self.evidence.add_crash(crash)
            return False

    def _check_edge(self, edge: Edge, with_shapes: bool) -> None:
        """Run an edge case. The op may reject it, but any result must pass the usual checks."""
        result = self._eager(edge)
        if not result:
            return
        if result.error_type in _CXX_EXCEPTIONS:
            self.evidence.examine(_graph_returns, *edge)
        if not result.error and not self._check_memory(edge):
            return
        if with_shapes:  # The shape function must not crash, even on input the kernel rejects.
            self._examine("shapes", properties.shapes, edge)

    def _check_memory(self, edge: Edge) -> bool:
        is_sound = self._examine("outputs", properties.outputs_are_set, edge)
        if is_sound and self._sees_unwritten_memory:
            is_sound = self._examine("outputs", properties.outputs_are_written, edge)
        return is_sound and self._examine("inputs", properties.inputs_are_kept, edge)

    def _grow(self, ladder: Sequence[Edge]) -> None:
        """Check larger and larger calls while they are fast. Test threading on the largest one."""
        largest = None
        for edge in ladder:
            result = self._eager(edge, may_be_slow=True)
            if not result or result.error or result.seconds > 20 * _SECONDS_TO_GROW_FURTHER:
                break
            if not self._check_memory(edge):
                return
            largest = edge
            if result.seconds > _SECONDS_TO_GROW_FURTHER:
                break
        if largest and largest.call.device == "CPU" and self._is_repeatable:
            self._examine("threads", properties.threads_agree, largest)

    def _try_growing_values(self, ladder: Sequence[Edge]) -> None:
        """Call the op with larger and larger numbers.

        If the cost grows with the value, reaching the time or memory limit is not a bug.
        """
        grows = False
        for index, edge in enumerate(ladder):
            if self._has_too_many_crashes:
                return
            may_be_slow = grows or index == 0
            try:
                result = self._subject.eager(edge.call, seconds=self._seconds(may_be_slow))
            except Crash as crash:
                is_out_of_time = crash.is_timeout and may_be_slow
                is_out_of_memory = not crash.is_timeout and grows and _may_lack_memory(crash)
                if is_out_of_time or is_out_of_memory:
                    grows = True
                    continue
                self._add_crash(crash, edge)
                if self.evidence.is_known(Fault.of_crash(crash)):
                    return
            else:
                grows = grows or (result.seconds > _QUICK_SECONDS and self._is_slow_again(edge))
                self.evidence.examine(_shape_function_returns, edge.call, edge.label)

    def _is_slow_again(self, edge: Edge) -> bool:
        """Time a call once more. The first call in a new process is slow whatever its values."""
        result = self._eager(edge, may_be_slow=True)
        return not result or result.seconds > _QUICK_SECONDS

    def _accepts(self, call: Call) -> bool:
        try:
            if self._subject.static_shapes(call).error:
                return False
        except Crash as crash:
            self.evidence.add_crash(crash)
            return False
        result = self._eager(Edge(call, ""))
        return bool(result and not result.error)

    def _eager(self, edge: Edge, may_be_slow: bool = False) -> Optional[CallResult]:
        """Return a call's result, or None if it crashes or too many calls have crashed already."""
        if self._has_too_many_crashes:
            return None
        try:
            return self._subject.eager(edge.call, seconds=self._seconds(may_be_slow))
        except Crash as crash:
            if not (may_be_slow and crash.is_timeout):
                self._add_crash(crash, edge)
            return None

    def _seconds(self, may_be_slow: bool) -> float:
        return _PATIENCE_SECONDS if may_be_slow else self._subject.seconds

    def _add_crash(self, crash: Crash, edge: Edge) -> None:
        self._crashes += _MOST_CRASHES if crash.is_timeout else 1
        self.evidence.add_crash(crash, edge.label)

    def _examine(self, name: str, check: Property, edge: Edge) -> bool:
        self.checked.add(name)
        return self.evidence.examine(check, edge.call, edge.label)

    @property
    def _has_too_many_crashes(self) -> bool:
        return self._crashes >= _MOST_CRASHES

    @property
    def _is_repeatable(self) -> bool:
        return not (self._signature.is_stateful or UNSTEADY in self.evidence.cases)


def _may_lack_memory(crash: Crash) -> bool:
    """Return whether a crash may be due only to the checker's memory limit.

    A failed `new` or `malloc` often kills an eager call without printing anything.
    """
    may_be_out_of_memory = not crash.last_words or _OUT_OF_MEMORY.search(crash.last_words)
    return bool(may_be_out_of_memory) and not edges.is_beyond_memory(crash.request.call)


def _is_steady(subject: Subject, call: Call) -> bool:
    """Return whether an op always gives the same result. Try often: a random op can repeat."""
    tries = _TRIES_FOR_STATEFUL_OPS if subject.signature.is_stateful else 0
    return not any(properties.repeats_agree(subject, call) for _ in range(tries))


def _graph_returns(subject: Subject, call: Call) -> None:
    subject.in_graph(call)


def _shape_function_returns(subject: Subject, call: Call) -> None:
    subject.static_shapes(call)


def _shape_function_accepts(subject: Subject, call: Call) -> Optional[Fault]:
    error = subject.static_shapes(call).error
    if not error or subject.eager(call).error:
        return None
    return Fault("shape-refuses", call, got=error)


def _shape_function_accepts_ranks(subject: Subject, call: Call) -> Optional[Fault]:
    """Report the shape function only if it rejects a rank that the kernel accepts.

    Any other error may just mean that the search missed an input that both accept.
    """
    fault = _shape_function_accepts(subject, call)
    return fault if fault and "rank" in fault.got else None
