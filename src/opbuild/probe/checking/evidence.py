"""Confirms a fault by reproducing it in a new process, and shrinks the input that causes it."""

import itertools
import signal
from contextlib import suppress
from typing import Callable, Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from .calls import Call
from .faults import Fault
from .subject import Crash, Subject

Property = Callable[[Subject, Call], Optional[Fault]]

CALLS_TO_CRASH = 20
"""How often to repeat a call to reproduce a crash. Heap corruption may need several calls."""
_MOST_CRASHES = 3
_MOST_SHRINKS = 12


class Case(NamedTuple):
    fault: Fault
    label: str
    """What is special about the call."""
    earlier: Sequence[Call] = ()
    """The calls that must run first to reproduce the fault in a new process."""
    was_seen_again: bool = True

    @property
    def shows_by_itself(self) -> bool:
        return self.was_seen_again and not self.earlier


class Evidence:
    """Collects the confirmed faults of an op, keeping one case for each cause."""

    def __init__(self, subject: Subject) -> None:
        self.cases: Dict[str, Case] = {}
        self._subject = subject

    def has(self, *kinds: str) -> bool:
        return any(case.fault.kind in kinds for case in self.cases.values())

    def worth_reporting(self) -> List[Case]:
        """Return the cases to report. If one is reproducible alone, drop the chance ones.

        An out-of-bounds read, for example, causes such chance symptoms.
        """
        cases = list(self.cases.values())
        if not any(case.shows_by_itself for case in cases):
            return cases
        steady = [case for case in cases if case.was_seen_again]
        return [case for case in steady if case.shows_by_itself or case.fault.crash]

    def examine(self, check: Property, call: Call, label: str = "") -> bool:
        """Run a check on a call, record any fault, and return whether the check passed."""
        try:
            fault = check(self._subject, call)
        except Crash as crash:
            self.add_crash(crash, label)
            return False
        if fault:
            self._add(fault, check, label, self._subject.history)
        return not fault

    def add_crash(self, crash: Crash, label: str = "") -> None:
        def crashes(subject: Subject, call: Call) -> None:
            for _ in range(CALLS_TO_CRASH):
                subject.send(crash.request._replace(call=call))

        if sum(case.fault.kind == "crash" for case in self.cases.values()) < _MOST_CRASHES:
            self._add(Fault.of_crash(crash), crashes, label, crash.history)

    def is_known(self, fault: Fault) -> bool:
        """Return whether there is a case for this cause. A crash counts only if it was reproduced.

        An out-of-bounds access may crash by chance, and a later call may crash every time.
        """
        case = self.cases.get(fault.cause)
        return bool(case and (case.was_seen_again or fault.kind != "crash"))

    def add_as_it_is(self, fault: Fault) -> None:
        self.cases.setdefault(fault.cause, Case(fault, ""))

    def _add(self, fault: Fault, check: Property, label: str, history: Sequence[Call]) -> None:
        if self.is_known(fault):
            return
        tries = [(fault.call, earlier) for earlier in _preludes(fault.call, history)]
        if fault.kind == "timeout":  # Timeouts are too slow to shrink, so try a small call first.
            tries[:0] = [(smallest, []) for smallest in list(_smaller(fault.call))[:1]]
        attempts = itertools.chain(tries, self._culprits(fault, check, history))
        for call, earlier in attempts:
            again = self._in_new_process(check, call, earlier)
            if again and again.kind == fault.kind:
                if not self.is_known(again):
                    smallest = self._shrunk(again, check, earlier)
                    self.cases[again.cause] = Case(smallest, label, earlier)
                break
        else:
            # Ignore a single timeout or SIGKILL: the machine may be busy or short of memory.
            if not fault.crash or fault.crash.returncode not in (None, -signal.SIGKILL):
                self.cases[fault.cause] = Case(fault, label, was_seen_again=False)
        self._subject.restart()

    def _culprits(
        self, fault: Fault, check: Property, history: Sequence[Call]
    ) -> Iterator[Tuple[Call, List[Call]]]:
        """Bisect the history for one earlier call that triggers the fault. Yield both calls."""
        if fault.kind == "timeout":
            return
        suspects = list(history)
        while len(suspects) > 1:
            middle = len(suspects) // 2
            halves = (suspects[:middle], suspects[middle:])
            triggering = (half for half in halves if self._in_new_process(check, fault.call, half))
            suspects = next(triggering, [])
        if suspects:
            yield fault.call, suspects

    def _in_new_process(
        self, check: Property, call: Call, earlier: Sequence[Call]
    ) -> Optional[Fault]:
        self._subject.restart()
        with suppress(Crash):
            for other in earlier:
                self._subject.eager(other)
        try:
            return check(self._subject, call)
        except Crash as crash:
            return Fault.of_crash(crash)

    def _shrunk(self, fault: Fault, check: Property, earlier: Sequence[Call]) -> Fault:
        """Reproduce the fault with smaller and smaller calls, and return the smallest case."""
        if fault.kind in ("timeout", "threads") or earlier:  # Too slow or flaky to reproduce.
            return fault
        tried: List[Call] = []
        while len(tried) < _MOST_SHRINKS:
            call = next((each for each in _smaller(fault.call) if each not in tried), None)
            if call is None:
                break
            tried.append(call)
            again = self._in_new_process(check, call, ())
            if again and again.cause == fault.cause:
                fault = again
        return fault


def _preludes(call: Call, history: Sequence[Call]) -> List[List[Call]]:
    """Return lists of calls to try before `call`: none, the latest other call, or the first."""
    others = [other for other in history if other != call]
    if not others:
        return [[], []]  # A race may need a second try.
    return [[], [others[-1]], [others[0]]]


def _smaller(call: Call) -> Iterator[Call]:
    """Yield smaller calls, starting with the smallest. Axes of equal size stay equal."""
    sizes = sorted({call.size_of(axis) for axis in call.axes} - {0, 1}, reverse=True)
    if sizes:
        yield call.resized([axis for axis in call.axes if call.size_of(axis)], 1)
    for size in sizes:
        axes = [axis for axis in call.axes if call.size_of(axis) == size]
        for smaller in sorted({1, 2, 16, size // 4, size // 2}):
            if 0 < smaller < size:
                yield call.resized(axes, smaller)
