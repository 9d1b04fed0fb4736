"""Checks one op: finds its valid inputs, and tests each property on the scenarios that suit it."""

import math
from typing import Dict, List, Optional, Sequence, Tuple

from .core.evidence import Evidence, Plan
from .core.scenario import Scenario
from .core.signature import Overload, Signature
from .core.subject import PATIENCE_SECONDS, Crash, DeviceUnavailable, Reference, Subject
from .core.verdicts import NotTested, ReferenceFailed, Violation
from .coverage import CoverageLog
from .inputs.trials import Explorer, Role, Trial
from .inputs.valid import InputFinder, NoInput, ValidInput, usual_attributes
from .properties.entry import UNSTEADY, Property, Situation

_MAY_BE_SLOW = {Role.LARGE, Role.LONGEST, Role.MAGNIFIED}
_LEAVES_ITS_BOUNDS = ("reads-outside", "writes-outside", "writes-past-output")
_SECONDS_FOR_A_LARGE_CALL = 2 * PATIENCE_SECONDS


class Examination:
    """The check of one op. Call `run`, and then read the results from the public attributes."""

    def __init__(
        self,
        subject: Subject,
        op: str,
        signatures: Dict[str, Signature],
        table: Sequence[Property],
        reference: Optional[Reference] = None,
    ) -> None:
        """`signatures` has the op, and the ops that may make its handles."""
        self.evidence = Evidence(subject)
        self.coverage = CoverageLog(signatures[op], table)
        self.valid: List[ValidInput] = []
        self.without_input: Dict[str, str] = {}
        self.device_errors: Dict[str, str] = {}
        self._subject = subject
        self._signatures = signatures
        self._signature = signatures[op]
        self._table = table
        self._reference = reference
        self._finder = InputFinder(subject, op, signatures, self.evidence.add_crash)
        self._explorer = Explorer(subject, self._signature, self.evidence)
        self._unsound: List[Scenario] = []
        """The scenarios that failed a precondition or crashed. They are not tested further."""
        self._results_vary = False
        self._too_slow_from: Dict[Tuple[Property, str], int] = {}
        """For a property and an overload, the input size from which the test is skipped."""

    def run(self, overloads: Sequence[Overload], examples: Sequence[Scenario]) -> None:
        self.evidence.usual_attributes = usual_attributes(self._signature, [])
        example = None
        first_on: Dict[str, Overload] = {}
        for overload in overloads:
            if overload.device in self.device_errors:
                continue
            first_on.setdefault(overload.device, overload)
            try:
                if overload is first_on[overload.device]:
                    on_device = [each._replace(device=overload.device) for each in examples]
                    if overload is not overloads[0]:  # Only the first device must take them all.
                        on_device = self._not_rejected(on_device)
                    example = self._check_examples(on_device) or example
                self._check_overload(overload, example)
            except DeviceUnavailable as error:
                self.device_errors[overload.device] = str(error)
                self.coverage.stop_early(overload, f"the {overload.device} cannot be used")

    def _not_rejected(self, examples: Sequence[Scenario]) -> List[Scenario]:
        """Return the examples that the kernel accepts, and list the others as not checked."""
        taken = []
        for number, example in enumerate(examples, 1):
            try:
                error = self._subject.attempt(example).error
            except Crash as crash:
                self.evidence.add_crash(crash, "an example")
                if crash.is_timeout:
                    break
                continue
            if error:
                self.coverage.add_rejected_example(f"number {number} on {example.device}", error)
            else:
                taken.append(example)
        return taken

    def _check_examples(self, examples: Sequence[Scenario]) -> Optional[Scenario]:
        """Check each of the user's examples. Return a small version of the first valid one."""
        valid = []
        for example in examples:
            own = Overload(example.device, self._signature.types_of(example.call))
            as_input = ValidInput(own, example, [], [], [])
            self._test(Trial.of(example, Role.EXAMPLE, label="an example"), as_input, is_first=True)
            if self._subject.accepted(example, self.evidence.add_crash):
                valid.append(self._finder.compacted(example))
                trial = Trial.of(valid[-1], Role.TYPICAL, label="an example")
                self._test(trial, as_input, is_first=True)
        return next(iter(valid), None)

    def _check_overload(self, overload: Overload, example: Optional[Scenario]) -> None:
        is_hopeless = not self.valid and self.evidence.has_kind("timeout", "not-constructed")
        if is_hopeless and self.without_input:  # Another search would fail in the same way.
            self.without_input[str(overload)] = next(iter(self.without_input.values()))
            return
        valid, failure = self._finder.find(overload, example)
        if failure:
            self._explain(failure)
        if not valid:
            return
        # Each device's kernel is separate code, so its first overload gets every test.
        is_first = all(each.overload.device != overload.device for each in self.valid)
        self.valid.append(valid)
        self.evidence.usual_attributes = usual_attributes(self._signature, self.valid)
        self.coverage.add_overload(overload, is_first)
        for trial in self._explorer.trials(valid, is_first):
            self._test(trial, valid, is_first)
        if self._explorer.has_given_up:
            self.coverage.stop_early(overload, "too many calls crashed or hung")

    def _explain(self, failure: NoInput) -> None:
        """Look for a bug that makes every call fail."""
        self.without_input[str(failure.overload)] = failure.error
        suspects = [(failure.start, Role.UNCALLABLE), (failure.kernel_accepts, Role.KERNEL_ONLY)]
        for scenario, role in suspects:
            if scenario:
                as_input = ValidInput(failure.overload, scenario, [], [], [])
                self._test(Trial.of(scenario, role), as_input, is_first=True)

    def _test(self, trial: Trial, valid: ValidInput, is_first: bool) -> None:
        """Test the properties that suit a trial, in the order of the table."""
        signatures, overload = self._signatures, valid.overload
        is_fragile = self.evidence.has_kind("crash", *_LEAVES_ITS_BOUNDS)
        situation = Situation(
            self._subject, signatures, trial.scenario, valid, self._reference, is_fragile
        )
        can_go_on = trial.scenario not in self._unsound
        for entry in self._table:
            suits_the_trial = trial.roles & entry.roles(is_first)
            if not suits_the_trial or not entry.applies(self._signature, overload):
                continue
            if can_go_on and not self._is_obscured(entry):
                can_go_on = self._test_one(entry, trial, situation)
            else:
                self.coverage.add_reason(entry, overload, "another fault must be fixed first")
        if not can_go_on:
            self._unsound.append(trial.scenario)

    def _is_obscured(self, entry: Property) -> bool:
        """Return whether a test could only show a known fault again."""
        if entry.compares and self._results_vary:
            return True
        return self.evidence.has_cause(entry.cause) and not entry.is_a_precondition

    def _test_one(self, entry: Property, trial: Trial, situation: Situation) -> bool:
        """Test a property, and record the outcome. Return whether the later ones can be tested."""
        overload, size = situation.valid.overload, trial.scenario.call.size
        if size >= self._too_slow_from.get((entry, str(overload)), math.inf):
            return True
        plan = Plan(
            lambda scenario: entry.experiment(situation._replace(scenario=scenario)),
            entry.cause,
            entry.can_shrink,
        )
        may_be_slow = bool(trial.roles & _MAY_BE_SLOW)
        try:
            experiment = plan.experiment_for(trial.scenario)
            self._subject.run(experiment, _SECONDS_FOR_A_LARGE_CALL if may_be_slow else None)
        except NotTested as reason:
            self.coverage.add_reason(entry, overload, reason)
        except Violation as violation:
            self.coverage.add_failure(entry)
            self.evidence.add_violation(violation, experiment, plan, trial.label)
            self._results_vary |= entry.cause == UNSTEADY and not entry.is_a_precondition
            return not entry.is_a_precondition
        except Crash as crash:
            if crash.death.activity == "reference" or (crash.is_timeout and may_be_slow):
                self._too_slow_from[entry, str(overload)] = size
                self.coverage.add_reason(entry, overload, _why_it_stopped(crash))
                return True
            self.coverage.add_failure(entry)
            self._explorer.add_crash(crash, trial.label, plan)
            return crash.death.activity != "eager"
        else:
            self.coverage.add_pass(entry, overload)
        return True


def _why_it_stopped(crash: Crash) -> NotTested:
    if crash.death.activity != "reference":
        return NotTested("a call was too slow")
    return ReferenceFailed("It was too slow." if crash.is_timeout else "It ended the process.")
