"""Finds a typical valid scenario for each of an op's overloads."""

from typing import Dict, Iterator, List, NamedTuple, Optional, Sequence, Set, Tuple

from ..core.scenario import Call, Scenario
from ..core.signature import Overload, Signature
from ..core.subject import Attempt, OnCrash, Subject
from . import sizes, variations
from .handles import HandleSearch
from .search import MOST_TRIES, Search, SearchResult, Stage
from .sizes import Accepts, AxisGroup

_TRIES_FOR_ANOTHER_TYPE = 200
_TRIES_WITHOUT_SHAPE_FUNCTION = 100
_TRIES_FOR_A_HIGHER_RANK = 30
_MOST_ADDED_AXES = 2


class ValidInput(NamedTuple):
    overload: Overload
    typical: Scenario
    """A small scenario whose unrelated axes have different sizes."""
    groups: List[AxisGroup]
    """The axes of `typical` that can be resized, grouped by equal size."""
    batch: List[int]
    """The positions of the inputs whose first axis is the batch."""
    others: List[Scenario]
    """More valid scenarios: of other ranks, or with other earlier calls."""
    other_makers: Sequence[Scenario] = ()
    """Valid scenarios whose resource comes from another op."""


class NoInput(NamedTuple):
    overload: Overload
    error: str
    """The op's error for the call that passed the most of its checks."""
    start: Optional[Scenario] = None
    """The scenario that the search started from."""
    kernel_accepts: Optional[Scenario] = None
    """A scenario that only the shape function rejects."""


class InputFinder:
    def __init__(
        self, subject: Subject, op: str, signatures: Dict[str, Signature], on_crash: OnCrash
    ) -> None:
        """`signatures` has the op, and the ops that may make its handles."""
        self._subject = subject
        self._signature = signatures[op]
        self._on_crash = on_crash
        self._handles = HandleSearch(subject, signatures)
        self._first: Optional[ValidInput] = None
        self._devices: Set[str] = set()
        """The devices that have a valid input."""
        self._has_failed = False

    def find(
        self, overload: Overload, example: Optional[Scenario]
    ) -> Tuple[Optional[ValidInput], Optional[NoInput]]:
        """Return (valid input, None) or (None, failure).

        The search starts from the first overload's valid input, or else from `example`.
        """
        known = self._first.typical if self._first else example
        if self._signature.handle_inputs:
            scenarios, failure = self._with_handles(overload, example)
        else:
            scenarios, failure = self._without_handles(overload, known)
        if not scenarios:
            self._has_failed = True
            return None, failure
        valid = self._described(overload, scenarios)
        if not self._first and valid.typical.earlier:
            makers = self._handles.with_other_makers(self._signature, overload, valid.typical)
            valid = valid._replace(other_makers=list(makers))
        if self._first and overload.device not in self._devices:  # Its kernel is separate code.
            others = self._carried_over(self._first.others, overload)
            valid = valid._replace(
                others=[*valid.others, *(each for each in others if each not in valid.others)],
                other_makers=self._carried_over(self._first.other_makers, overload),
            )
        self._first = self._first or valid
        self._devices.add(overload.device)
        return valid, None

    def compacted(self, example: Scenario) -> Scenario:
        return example.with_call(sizes.compacted(example.call, self._accepts(example)))

    def _without_handles(
        self, overload: Overload, known: Optional[Scenario]
    ) -> Tuple[List[Scenario], Optional[NoInput]]:
        call = self._signature.first_call(overload.types)
        if known:
            call = self._signature.converted(known.call, overload.types)
        start = Scenario(call, device=overload.device)
        is_first_search = not (known or self._has_failed)
        result = self._search(start, MOST_TRIES if is_first_search else _TRIES_FOR_ANOTHER_TYPE)
        if result.scenario:
            return [result.scenario], None
        failure = NoInput(overload, result.outcome.error, start)
        if not known and result.outcome.stage is Stage.KERNEL_REFUSED:
            search = Search(
                self._subject,
                self._signature,
                result.furthest,
                self._on_crash,
                heeds_shape_function=False,
            )
            accepted = search.run(_TRIES_WITHOUT_SHAPE_FUNCTION).scenario
            failure = failure._replace(kernel_accepts=accepted)
        return [], failure

    def _with_handles(
        self, overload: Overload, example: Optional[Scenario]
    ) -> Tuple[List[Scenario], Optional[NoInput]]:
        for known in filter(None, [self._first and self._first.typical, example]):
            converted = self._carried_over([known], overload)
            if converted:
                return converted, None
        pairing = self._handles.find(self._signature, overload)
        for crash in pairing.crashes:
            self._on_crash(crash)
        if pairing.scenarios:
            return pairing.scenarios, None
        if pairing.furthest:
            return [], NoInput(overload, pairing.furthest.outcome.error)
        names = " and ".join(argument.name for argument in self._signature.handle_inputs)
        return [], NoInput(overload, f"No op of the library makes a handle for {names}.")

    def _carried_over(self, scenarios: Sequence[Scenario], overload: Overload) -> List[Scenario]:
        """Return the scenarios that an overload accepts, on its device and in its dtypes."""
        accepted = []
        for known in scenarios:
            for converted in self._conversions(known._replace(device=overload.device), overload):
                if self._subject.accepted(converted, self._on_crash):
                    accepted.append(converted)
                    break
        return accepted

    def _conversions(self, known: Scenario, overload: Overload) -> Iterator[Scenario]:
        """Yield a scenario in an overload's dtypes: with its earlier calls converted, and not."""
        signature, types = self._signature, self._signature.types_of(known.call)
        if not self._first:  # Any dtype will do for an unrestricted attribute.
            overload = overload._replace(
                types={**overload.types, **{name: types[name] for name in signature.free_types}}
            )
        call = (
            signature.converted(known.call, overload.types)
            if types != overload.types
            else known.call
        )
        retyped = known
        for name, dtype in overload.types.items():
            retyped = retyped.retyped(types[name], dtype)
        yield retyped.with_call(call)
        yield known.with_call(call)

    def _described(self, overload: Overload, scenarios: List[Scenario]) -> ValidInput:
        typical, *others = scenarios
        if self._first and typical.call.axes == self._first.typical.call.axes:
            return ValidInput(overload, typical, self._first.groups, self._first.batch, others)
        typical, groups = self._spread(typical)
        higher = self._higher_ranks(typical)
        if self._is_identity(typical):  # Such an input shows nothing of what the op computes.
            better = next((each for each in higher if not self._is_identity(each)), None)
            if better:
                higher = [typical, *(each for each in higher if each is not better)]
                typical, groups = self._spread(better)
        attempt = self._subject.accepted(typical)
        output = attempt.output_shapes[0] if attempt and attempt.output_shapes else ()
        batch = sizes.batch_of(typical.call, groups, output)
        return ValidInput(overload, typical, groups, batch, [*others, *higher])

    def _spread(self, scenario: Scenario) -> Tuple[Scenario, List[AxisGroup]]:
        accepts, defaults = self._accepts(scenario), self._signature.defaults
        call, groups = sizes.spread(scenario.call, accepts)
        ones = [
            name for name, value in call.attributes.items() if type(value) is int and value == 1
        ]
        chosen_by_search = [name for name in ones if defaults.get(name) != 1]
        call = sizes.with_larger_attributes(call, chosen_by_search, groups, accepts)
        return scenario.with_call(variations.with_larger_integers(call, accepts)), groups

    def _higher_ranks(self, scenario: Scenario) -> List[Scenario]:
        """Return valid scenarios with one and two more axes, if the op accepts any."""
        found: List[Scenario] = []
        for _ in range(_MOST_ADDED_AXES):
            raised = list(variations.of_one_more_axis(scenario.call))
            call = next(filter(self._accepts(scenario), raised), None)
            if not call and raised and self._is_identity(scenario):  # An attribute may have to fit.
                result = self._search(scenario.with_call(raised[0]), _TRIES_FOR_A_HIGHER_RANK)
                call = result.scenario.call if result.scenario else None
            if not call or len(call.axes) <= len(scenario.call.axes):
                break
            scenario = scenario.with_call(call)
            found.append(scenario)
        return found

    def _is_identity(self, scenario: Scenario) -> bool:
        attempt = self._subject.accepted(scenario)
        return bool(attempt and attempt.is_identity)

    def _accepts(self, scenario: Scenario) -> Accepts:
        """Return a test for other last calls. They must be no more degenerate than this one."""
        own = self._subject.accepted(scenario) or Attempt()

        def accepts(call: Call) -> bool:
            attempt = self._subject.accepted(scenario.with_call(call), self._on_crash)
            if not attempt:
                return False
            return own.is_empty >= attempt.is_empty and own.is_degenerate >= attempt.is_degenerate

        return accepts

    def _search(self, start: Scenario, tries: int) -> SearchResult:
        return Search(self._subject, self._signature, start, self._on_crash).run(tries)


def usual_attributes(signature: Signature, valid: Sequence[ValidInput]) -> Dict[str, object]:
    """Return each attribute's default, or else its value in the first typical call."""
    usual = {**(valid[0].typical.call.attributes if valid else {}), **signature.defaults}
    return {
        name: value for name, value in usual.items() if signature.attributes[name].kind != "type"
    }
