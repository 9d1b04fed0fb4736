"""Searches for a call that an op accepts, guided by errors from its shape function and its kernel.

A new error message means that the call passed one more of the op's checks. The search continues
from that call: first with changes that the message suggests, then all others, then random ones.
"""

import heapq
import itertools
import random
import re
from enum import IntEnum
from typing import Dict, Iterator, List, NamedTuple, Optional, Tuple

from ..core.scenario import Call, PartialShape, Scenario
from ..core.signature import FIRST_SIZE, Signature
from ..core.subject import Crash, OnCrash, Subject
from . import changes
from .changes import Hints

MOST_TRIES = 2500
LARGEST_CALL = 2**17
"""The most elements in the inputs of a call that the search tries, or in a useful output."""
_MOST_CRASHES_IN_A_SEARCH = 24
_MOST_REPEATS = 200  # If so many random calls in a row were tried before, there are no others.
_TRIES_FOR_BETTER_OUTPUTS = 60
_WRONG_KIND_OF_HANDLE = re.compile("resource using the wrong type")


class Stage(IntEnum):
    """How far a call got."""

    SHAPE_FUNCTION_REFUSED = 0
    CRASHED = 1
    KERNEL_REFUSED = 2
    POOR_OUTPUTS = 3
    """The call is valid, but its outputs are empty, zero or huge, and so show little."""
    ACCEPTED = 4


class Outcome(NamedTuple):
    stage: Stage
    error: str = ""

    @property
    def gist(self) -> Tuple[Stage, str]:
        """The error without its actual values. The first number stays: it is the expected one."""
        text = re.sub(r"\[[-\d, ?]*\]|(\bnot|\bgot|:) .{0,12}$", "", self.error)
        wanted = re.search(r"\d+", text)
        return self.stage, re.sub(r"[-+\d.]+", "", text) + (wanted.group() if wanted else "")


class Lead(NamedTuple):
    """The first call that had a certain error."""

    depth: int
    """How many other errors led to this call."""
    call: Call
    outcome: Outcome


class SearchResult(NamedTuple):
    scenario: Optional[Scenario]
    furthest: Scenario
    """The rejected scenario that passed the most of the op's checks."""
    outcome: Outcome
    """The outcome of `furthest`."""


class Search:
    """One search. It changes only the last call of the scenario that it starts from."""

    def __init__(
        self,
        subject: Subject,
        signature: Signature,
        start: Scenario,
        on_crash: OnCrash,
        heeds_shape_function: bool = True,
    ) -> None:
        self._subject = subject
        self._signature = signature
        self._start = start
        self._on_crash = on_crash
        self._heeds_shape_function = heeds_shape_function
        self._random = random.Random(signature.name)
        self._crashes = 0
        self._outcomes: Dict[str, Outcome] = {}
        self._leads: Dict[Tuple[Stage, str], Lead] = {}
        self._queue: List[Tuple[int, int, int, Iterator[Call]]] = []
        self._order = itertools.count()

    def run(self, most_tries: int = MOST_TRIES) -> SearchResult:
        found = None
        for depth, call in self._candidates():
            outcome = self._outcomes[repr(call)] = self._try(self._start.with_call(call))
            if outcome.stage is Stage.ACCEPTED:
                return SearchResult(self._start.with_call(call), self._start, outcome)
            if outcome.stage is Stage.POOR_OUTPUTS and not found:
                found = self._start.with_call(call)
                most_tries = min(most_tries, len(self._outcomes) + _TRIES_FOR_BETTER_OUTPUTS)
            self._follow(Lead(depth, call, outcome))
            crashes_too_often = self._crashes >= _MOST_CRASHES_IN_A_SEARCH
            if (
                crashes_too_often
                or is_wrong_handle(outcome.error)
                or len(self._outcomes) >= most_tries
            ):
                break
        furthest = max(self._leads.values(), key=self._progress)
        return SearchResult(found, self._start.with_call(furthest.call), furthest.outcome)

    def _candidates(self) -> Iterator[Tuple[int, Call]]:
        """Yield each untried call, with the number of errors that led to it."""
        yield 0, self._fitted(self._start.call) if self._heeds_shape_function else self._start.call
        repeats = 0
        while repeats < _MOST_REPEATS:
            depth, call = self._next_change()
            repeats += not self._queue
            if call.size <= LARGEST_CALL and repr(call) not in self._outcomes:
                repeats = 0
                yield depth + 1, call

    def _next_change(self) -> Tuple[int, Call]:
        while self._queue:
            _, minus_depth, _, calls = self._queue[0]
            for call in calls:
                return -minus_depth, call
            heapq.heappop(self._queue)
        leads = list(self._leads.values())
        (lead,) = self._random.choices(leads, [(lead.depth + 1) ** 2 for lead in leads])
        hints = Hints.of(lead.outcome.error, lead.call)
        return lead.depth, changes.at_random(lead.call, hints, self._signature, self._random)

    def _follow(self, lead: Lead) -> None:
        """Queue modified versions of a rejected call, unless the same error was seen before."""
        if self._leads.setdefault(lead.outcome.gist, lead) is not lead:
            return
        hints = Hints.of(lead.outcome.error, lead.call)
        if lead.outcome.stage is Stage.POOR_OUTPUTS:  # An input may give the output's size.
            hints = hints._replace(names=lead.call.input_names)
        if lead.outcome.stage is Stage.CRASHED:  # Crashes are slow, and most are due to a rank.
            calls = changes.of_all_ranks(lead.call, hints)
            heapq.heappush(self._queue, (-1, -lead.depth, next(self._order), calls))
        for tier, change in enumerate([changes.suggested, changes.every]):
            calls = change(lead.call, hints, self._signature)
            heapq.heappush(self._queue, (tier, -lead.depth, next(self._order), calls))

    def _try(self, scenario: Scenario) -> Outcome:
        try:
            error = self._heeds_shape_function and self._subject.shape_error(scenario)
            if error:
                return Outcome(Stage.SHAPE_FUNCTION_REFUSED, error)
            attempt = self._subject.attempt(scenario)
        except Crash as crash:
            self._crashes += _MOST_CRASHES_IN_A_SEARCH // 2 if crash.is_timeout else 1
            self._on_crash(crash)
            return Outcome(Stage.CRASHED, crash.death.last_words.rpartition("] ")[2])
        if attempt.error:
            return Outcome(Stage.KERNEL_REFUSED, attempt.error)
        is_huge = attempt.size > LARGEST_CALL
        return Outcome(Stage.POOR_OUTPUTS if attempt.is_degenerate or is_huge else Stage.ACCEPTED)

    def _progress(self, lead: Lead) -> Tuple[Stage, int, float, int]:
        """Estimate how many of the op's checks a call passed.

        An early check hides the later ones, so few changes alter its error. If a call fails only
        the last check, changes lead to the errors of all the earlier checks.
        """
        hints = Hints.of(lead.outcome.error, lead.call)
        neighbours = set(map(repr, changes.every(lead.call, hints, self._signature)))
        gists = [self._outcomes[call].gist for call in neighbours if call in self._outcomes]
        others = [gist for gist in gists if gist != lead.outcome.gist]
        share = round(len(others) / (len(gists) + 1), 1)
        return lead.outcome.stage, len(set(others)), share, -lead.depth

    def _fitted(self, call: Call) -> Call:
        """Find a rank for each input that the shape function accepts, one input at a time.

        Errors do not say which input is wrong, so the later inputs are left unknown in each try.
        """
        shapes: List[PartialShape] = [None] * len(call.tensors)
        try:
            if not self._subject.shape_error(self._start):
                return call
            for position, tensor in enumerate(call.tensors):
                for rank in (tensor.rank, *changes.RANKS):
                    shapes[position] = [None] * rank
                    if not self._subject.shape_error(self._start, shapes):
                        break
                else:
                    return call
                if rank != tensor.rank:
                    call = call.changed([position], shape=(FIRST_SIZE,) * rank)
        except Crash:  # The search, or the check of unknown sizes, will hit the crash again.
            pass
        return call


def is_wrong_handle(error: str) -> bool:
    """Return whether the op rejected the kind of its resource, which no other input can cure."""
    return bool(_WRONG_KIND_OF_HANDLE.search(error))
