"""Produces the scenarios to test for one overload, and says what role each one has."""

from enum import Enum, auto
from typing import FrozenSet, Iterator, List, NamedTuple, Optional, Sequence

from ..core import symptoms, values
from ..core.evidence import Evidence, Plan
from ..core.scenario import Call, Scenario
from ..core.signature import Signature
from ..core.subject import PATIENCE_SECONDS, Attempt, Crash, Subject
from . import edges, variations
from .changes import Hints
from .edges import Edge
from .growth import LONG, Grower, narrowed
from .sizes import AxisGroup
from .valid import ValidInput

_MOST_CRASHES = 24
_MOST_CRASHES_FOR_ANOTHER_OVERLOAD = 8
_MOST_MODES = 4
_SECONDS_TO_OVERSIZE_FURTHER = 0.02
# If a call is this fast, the call with the next larger value must not time out.
_QUICK_SECONDS = 0.001


class Role(Enum):
    EXAMPLE = auto()
    """One of the user's examples, at its full size. The op may have rejected it."""
    TYPICAL = auto()
    ORDINARY = auto()
    """A small valid scenario with other elements, attributes, ranks or earlier calls."""
    SETTING = auto()
    """An ordinary scenario with other attributes."""
    OTHER_MAKER = auto()
    """An ordinary scenario whose resource comes from another op."""
    MAGNIFIED = auto()
    """A valid scenario with floats in the hundreds."""
    LARGE = auto()
    LONGEST = auto()
    """The largest fast scenario for one group of axes."""
    BUSIEST = auto()
    """The scenario that keeps a kernel running for the longest. Each mode has one."""
    EDGE = auto()
    """An edge case that the kernel accepts."""
    REFUSED = auto()
    """An edge case that the kernel rejects."""
    HUGE_VALUE = auto()
    """A valid scenario with one huge value, or NaN."""
    HUGE_ID = auto()
    """A valid scenario with an int64 that fits in neither an int32 nor a float32."""
    THROWS = auto()
    """An edge case on which the kernel throws a C++ exception."""
    OVERFLOWS = auto()
    """A huge input for which the kernel computes a negative size."""
    UNCALLABLE = auto()
    """The first scenario of a search that found nothing."""
    KERNEL_ONLY = auto()
    """A scenario that the kernel accepts and the shape function rejects."""


class Trial(NamedTuple):
    scenario: Scenario
    roles: FrozenSet[Role]
    label: str = ""
    """What is special about the inputs, as a phrase."""

    @classmethod
    def of(cls, scenario: Scenario, *roles: Role, label: str = "") -> "Trial":
        return cls(scenario, frozenset(roles), label)


class Explorer:
    """Calls the op on each candidate to learn its role. A crash goes straight to the evidence."""

    def __init__(self, subject: Subject, signature: Signature, evidence: Evidence) -> None:
        self._subject = subject
        self._signature = signature
        self._evidence = evidence
        self._crashes_left = _MOST_CRASHES
        self._has_hung = False

    @property
    def has_given_up(self) -> bool:
        """Whether a call hung, or so many crashed that the overload's other calls are left out."""
        return self._has_hung or self._crashes_left <= 0

    def add_crash(self, crash: Crash, label: str = "", plan: Optional[Plan] = None) -> None:
        self._crashes_left -= 1
        self._has_hung |= crash.is_timeout
        self._evidence.add_crash(crash, label, plan)

    def trials(self, valid: ValidInput, is_first: bool) -> Iterator[Trial]:
        """Yield the ordinary trials first, because a fault is easiest to understand on those."""
        typical, groups = valid.typical, valid.groups
        self._crashes_left = _MOST_CRASHES if is_first else _MOST_CRASHES_FOR_ANOTHER_OVERLOAD
        yield Trial.of(typical, Role.TYPICAL)
        yield from self._with_other_inputs(valid)
        modes = []
        settings = variations.of_attributes(typical.call, self._signature)
        for call in [*settings, *self._named_modes(typical)]:
            for trial in self._ordinary(typical.with_call(call), Role.ORDINARY, Role.SETTING):
                yield trial
                if _is_another_mode(typical.call, call):
                    modes.append(trial.scenario)

        busiest: List[Scenario] = []
        yield from self._large(typical, groups, groups, busiest)
        for scenario in modes[:_MOST_MODES] if is_first else ():
            yield from self._large(scenario, groups, groups[:1], busiest)
        if is_first:
            for scenario in self._grower(typical, groups).broad():
                yield Trial.of(scenario, Role.LARGE)
        yield from self._edge_cases(valid)
        yield from (Trial.of(scenario, Role.BUSIEST) for scenario in busiest)
        if is_first and typical.device == "CPU":
            narrow = map(typical.with_call, narrowed(typical.call, groups))
            base = next(filter(self._subject.accepted, narrow), typical)
            for group in groups:
                yield from self._oversized(base, group)

    def _with_other_inputs(self, valid: ValidInput) -> Iterator[Trial]:
        typical = valid.typical
        for scenario in valid.others:
            yield Trial.of(scenario, Role.ORDINARY)
        for scenario in valid.other_makers:
            yield Trial.of(scenario, Role.ORDINARY, Role.OTHER_MAKER)
        for scenario in variations.of_earlier_calls(typical):
            yield from self._ordinary(scenario, Role.ORDINARY)
        of_size_one = [typical.call.resized(group, 1) for group in valid.groups]
        for call in [*variations.of_elements(typical.call), *of_size_one]:
            yield from self._ordinary(typical.with_call(call), Role.ORDINARY)
        magnified = typical.with_call(variations.magnified(typical.call))
        if magnified != typical and self._subject.accepted(magnified):
            yield Trial.of(magnified, Role.MAGNIFIED, label="large values")

    def _ordinary(self, scenario: Scenario, *roles: Role) -> Iterator[Trial]:
        if self.has_given_up:
            return
        if self._subject.accepted(scenario, self.add_crash):
            yield Trial.of(scenario, *roles)

    def _named_modes(self, scenario: Scenario) -> Iterator[Call]:
        """Yield calls with the values that a kernel's error lists for a string attribute."""
        for name, value in scenario.call.attributes.items():
            if isinstance(value, bytes) and not self._signature.attributes[name].allowed:
                wrong = scenario.call.with_attribute(name, b"?")
                attempt = self._attempt(scenario.with_call(wrong))
                words = Hints.of(attempt.error, wrong).words if attempt else []
                yield from (wrong.with_attribute(name, word) for word in words if word != value)

    def _large(
        self,
        scenario: Scenario,
        groups: Sequence[AxisGroup],
        to_grow: Sequence[AxisGroup],
        busiest: List[Scenario],
    ) -> Iterator[Trial]:
        """Yield large trials, and append the one that keeps the kernel busiest to `busiest`."""
        grower = self._grower(scenario, groups)
        longest: List[Scenario] = []
        for group in to_grow:
            ladder = grower.ladder(group, to_the_top=not longest)
            yield from (Trial.of(larger, Role.LARGE) for larger in ladder)
            size = ladder[-1].call.size_of(group[0]) if ladder else 0
            if size >= LONG:
                longest.append(ladder[-1])
                yield Trial.of(ladder[-1], Role.LONGEST)
                reaching = grower.with_long_reach(ladder[-1], size)
                if reaching:
                    yield Trial.of(reaching, Role.LARGE, Role.LONGEST)
        ragged = None if longest else grower.ragged()
        if ragged:
            yield Trial.of(ragged, Role.LARGE, Role.LONGEST)
        busiest.append(longest[0] if longest else ragged or scenario)

    def _grower(self, scenario: Scenario, groups: Sequence[AxisGroup]) -> Grower:
        return Grower(lambda large: self._attempt(large, may_be_slow=True), scenario, groups)

    def _edge_cases(self, valid: ValidInput) -> Iterator[Trial]:
        typical, call = valid.typical, valid.typical.call
        cases = [*edges.of_limits(call), *edges.of_shapes(call, valid.groups)]
        for edge in [*cases, *edges.of_values(call, self._signature)]:
            scenario = typical.with_call(edge.call)
            attempt = self._attempt(scenario, edge.label)
            if attempt and attempt.is_cxx_exception:
                yield Trial.of(scenario, Role.THROWS, Role.REFUSED, label=edge.label)
            elif attempt:
                role = Role.REFUSED if attempt.error else Role.EDGE
                yield Trial.of(scenario, role, label=edge.label)
        for ladder in edges.ladders_of_values(call, self._signature):
            yield from self._huge_values(typical, ladder)

    def _huge_values(self, typical: Scenario, ladder: Sequence[Edge]) -> Iterator[Trial]:
        """Call the op with larger and larger numbers.

        If the cost grows with the value, reaching the time or memory limit is not a bug.
        """
        grows = False
        for index, edge in enumerate(ladder):
            if self.has_given_up:
                return
            scenario, may_be_slow = typical.with_call(edge.call), grows or index == 0
            try:
                attempt = self._subject.attempt(scenario, PATIENCE_SECONDS if may_be_slow else None)
            except Crash as crash:
                is_out_of_memory = grows and symptoms.may_lack_memory(crash.death, edge.call)
                if is_out_of_memory or (crash.is_timeout and may_be_slow):
                    grows = True
                    continue
                self.add_crash(crash, edge.label)
                if self._evidence.explains(crash):
                    return
            else:
                grows = grows or (attempt.seconds > _QUICK_SECONDS and self._is_slow(scenario))
                roles = [Role.REFUSED if attempt.error else Role.HUGE_VALUE]
                if not (attempt.error or grows) and _has_a_huge_id(edge.call):
                    roles.append(Role.HUGE_ID)
                yield Trial.of(scenario, *roles, label=edge.label)

    def _is_slow(self, scenario: Scenario) -> bool:
        """Time a call once more. The first call in a new process is slow whatever its values."""
        attempt = self._attempt(scenario, may_be_slow=True)
        return not attempt or attempt.seconds > _QUICK_SECONDS

    def _oversized(self, scenario: Scenario, group: AxisGroup) -> Iterator[Trial]:
        """Look for a size that overflows. Any other failure may be due to the lack of memory."""
        for edge in edges.oversized(scenario.call, group):
            huge = scenario.with_call(edge.call)
            try:
                attempt = self._subject.attempt_oversized(huge, PATIENCE_SECONDS)
                is_slow = attempt.seconds > _SECONDS_TO_OVERSIZE_FURTHER
                failure = attempt.error if attempt.is_cxx_exception else ""
            except Crash as crash:
                is_slow, failure = crash.is_timeout, crash.death.output
            if symptoms.shows_negative_size(failure):
                yield Trial.of(huge, Role.OVERFLOWS, label=edge.label)
                return
            if is_slow:
                return

    def _attempt(
        self, scenario: Scenario, label: str = "", may_be_slow: bool = False
    ) -> Optional[Attempt]:
        """Return a call's outcome, or None if it crashes or too many calls have crashed already."""
        if self.has_given_up:
            return None
        try:
            return self._subject.attempt(scenario, PATIENCE_SECONDS if may_be_slow else None)
        except Crash as crash:
            if not (may_be_slow and crash.is_timeout):
                self.add_crash(crash, label)
            return None


def _has_a_huge_id(call: Call) -> bool:
    return any(each.dtype == "int64" and values.HUGE_ID in each.values for each in call.tensors)


def _is_another_mode(call: Call, other: Call) -> bool:
    """Return whether two calls differ in a flag or a name, and so may take different code paths."""
    changed = [value for name, value in other.attributes.items() if value != call.attributes[name]]
    return any(isinstance(value, (bool, bytes)) for value in changed)
