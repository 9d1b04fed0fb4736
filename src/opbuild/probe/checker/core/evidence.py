"""Confirms a fault by reproducing it in a new process, and keeps one case for each cause."""

import itertools
import signal
from contextlib import suppress
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from . import shrinking, symptoms
from .scenario import Call, Scenario
from .subject import Crash, Experiment, Subject
from .verdicts import NotTested, Violation

_MOST_CRASHES_TO_REPORT = 3
_CALLS_TO_CRASH = 20  # Heap corruption may need several calls.


class Plan(NamedTuple):
    """How to test any scenario for one fault."""

    experiment_for: Callable[[Scenario], Experiment]
    cause: str = ""
    """Violations with the same cause are taken to come from the same bug."""
    can_shrink: bool = True


class Case(NamedTuple):
    """A fault, with the experiment that showed it. It has either a violation or a crash."""

    experiment: Experiment
    cause: str
    violation: Optional[Violation] = None
    crash: Optional[Crash] = None
    label: str = ""
    """What is special about the call."""
    earlier_scenarios: Sequence[Scenario] = ()
    """The scenarios that must run first to reproduce the fault in a new process."""
    was_seen_again: bool = True

    @classmethod
    def of_crash(cls, crash: Crash) -> "Case":
        return cls(crash.experiment, symptoms.cause_of(crash.death), crash=crash)

    @property
    def kind(self) -> str:
        if self.violation:
            return self.violation.kind
        return "timeout" if self.crash and self.crash.is_timeout else "crash"

    @property
    def shows_by_itself(self) -> bool:
        return self.was_seen_again and not self.earlier_scenarios


class Evidence:
    """The faults of one op. Each fault is reproduced and shrunk when it is added."""

    def __init__(self, subject: Subject) -> None:
        self.usual_attributes: Dict[str, Any] = {}
        """Shrinking tries to set each attribute back to its value in here."""
        self._cases: Dict[str, Case] = {}
        self._subject = subject

    def has_cause(self, cause: str) -> bool:
        return cause in self._cases

    def has_kind(self, *kinds: str) -> bool:
        return any(case.kind in kinds for case in self._cases.values())

    def explains(self, crash: Crash) -> bool:
        return self._is_known(Case.of_crash(crash))

    def worth_reporting(self) -> List[Case]:
        """Return the cases to report.

        If any case reproduces by itself, drop the cases that appeared by chance. They are probably
        symptoms of the same bug, such as an out-of-bounds access.
        """
        cases = list(self._cases.values())
        if not any(case.shows_by_itself for case in cases):
            return cases
        steady = [case for case in cases if case.was_seen_again]
        return [case for case in steady if case.shows_by_itself or case.crash]

    def add_violation(
        self, violation: Violation, experiment: Experiment, plan: Plan, label: str = ""
    ) -> None:
        case = Case(experiment, plan.cause, violation, label=label)
        self._add(case, [plan], self._subject.history)

    def add_crash(self, crash: Crash, label: str = "", plan: Optional[Plan] = None) -> None:
        """`plan` is the plan of the property that was being tested, if there is one."""
        if sum(case.kind == "crash" for case in self._cases.values()) >= _MOST_CRASHES_TO_REPORT:
            return
        experiment, subject = crash.experiment, self._subject
        plain = Plan(lambda scenario: subject.plain_call(scenario)._replace(tries=_CALLS_TO_CRASH))
        plans = [plan or Plan(lambda scenario: experiment._replace(scenario=scenario))]
        if experiment.test is subject.plain_call(experiment.scenario).test:
            plans = [plain]
        elif crash.death.activity == "eager" and plans[0].can_shrink:
            plans.insert(0, plain)  # If plain calls crash too, they make the simpler script.
        self._add(Case.of_crash(crash)._replace(label=label), plans, crash.history)

    def _is_known(self, case: Case) -> bool:
        """Return whether there is a case for this cause. A crash counts only if it was reproduced.

        An out-of-bounds access may crash by chance, and a later call may crash every time.
        """
        known = self._cases.get(case.cause)
        return bool(known and (known.was_seen_again or case.kind != "crash"))

    def _add(self, case: Case, plans: Sequence[Plan], history: Sequence[Scenario]) -> None:
        if self._is_known(case):
            return
        for plan, scenario, earlier in self._ways_to_reproduce(case, plans, list(history)):
            again = self._in_new_process(plan, scenario, earlier)
            if again and again.kind == case.kind:
                if not self._is_known(again):
                    smallest = again if earlier else self._shrunk(again, plan)
                    confirmed = smallest._replace(label=case.label, earlier_scenarios=earlier)
                    self._cases[again.cause] = confirmed
                break
        else:
            # Ignore a single timeout or SIGKILL: the machine may be busy or short of memory.
            if not case.crash or case.crash.death.returncode not in (None, -signal.SIGKILL):
                self._cases[case.cause] = case._replace(was_seen_again=False)
        self._subject.restart()

    def _ways_to_reproduce(
        self, case: Case, plans: Sequence[Plan], history: List[Scenario]
    ) -> Iterator[Tuple[Plan, Scenario, List[Scenario]]]:
        """Yield a plan, a scenario, and the scenarios to run before it. The simplest come first."""
        scenario, first = case.experiment.scenario, plans[0]
        if case.kind == "timeout":  # Timeouts are too slow to shrink, so try one small call first.
            for call in itertools.islice(shrinking.smaller(scenario.call), 1):
                yield first, scenario.with_call(call), []
        for plan in plans:
            yield plan, scenario, []
        others = [other for other in history if other != scenario]
        yield first, scenario, others[-1:]  # With no other scenario, this is a race's second try.
        if len(others) > 1:
            yield first, scenario, others[:1]
        if case.kind != "timeout" and first.can_shrink:
            culprit = self._culprit(first, scenario, others)
            if culprit:
                yield first, scenario, culprit

    def _culprit(self, plan: Plan, scenario: Scenario, suspects: List[Scenario]) -> List[Scenario]:
        """Bisect the earlier scenarios. Return [the scenario that triggers the fault], or []."""
        while len(suspects) > 1:
            middle = len(suspects) // 2
            halves = (suspects[:middle], suspects[middle:])
            suspects = next((h for h in halves if self._in_new_process(plan, scenario, h)), [])
        return suspects

    def _in_new_process(
        self, plan: Plan, scenario: Scenario, earlier: Sequence[Scenario]
    ) -> Optional[Case]:
        subject = self._subject
        subject.restart()
        with suppress(Crash):
            for other in earlier:
                subject.attempt(other)
        try:
            experiment = plan.experiment_for(scenario)
            for _ in range(experiment.tries):
                with suppress(NotTested):
                    subject.run(experiment)
        except Violation as violation:
            return Case(experiment, plan.cause, violation)
        except Crash as crash:
            return Case.of_crash(crash)
        except NotTested:
            pass
        return None

    def _shrunk(self, case: Case, plan: Plan) -> Case:
        if case.kind == "timeout" or not plan.can_shrink:
            return case
        scenario, found = case.experiment.scenario, [case]

        def still_fails(call: Call) -> bool:
            again = self._in_new_process(plan, scenario.with_call(call), ())
            if not again or (again.cause, again.kind) != (case.cause, case.kind):
                return False
            found.append(again)
            return True

        shrinking.shrink(scenario.call, self.usual_attributes, still_fails)
        return found[-1]
